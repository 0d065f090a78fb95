package budget

// Usage is how much of one part of a budget is taken.
type Usage struct {
	Name        string
	Used, Limit int64
}
