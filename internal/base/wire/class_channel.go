package wire

// ChannelOpen opens a channel.
type ChannelOpen struct{}

// ID implements Method.
func (*ChannelOpen) ID() MethodID { return IDChannelOpen }

func (*ChannelOpen) fields(c *codec) { c.short(new(string)) }

// ChannelOpenOk answers ChannelOpen.
type ChannelOpenOk struct{}

// ID implements Method.
func (*ChannelOpenOk) ID() MethodID { return IDChannelOpenOk }

func (*ChannelOpenOk) fields(c *codec) { c.long(new(string)) }

// ChannelFlow pauses or resumes content.
type ChannelFlow struct{ Active bool }

// ID implements Method.
func (*ChannelFlow) ID() MethodID { return IDChannelFlow }

func (m *ChannelFlow) fields(c *codec) { c.bits(&m.Active) }

// ChannelFlowOk answers ChannelFlow.
type ChannelFlowOk struct{ Active bool }

// ID implements Method.
func (*ChannelFlowOk) ID() MethodID { return IDChannelFlowOk }

func (m *ChannelFlowOk) fields(c *codec) { c.bits(&m.Active) }

// ChannelClose ends the channel, naming the method that failed, if any.
type ChannelClose struct {
	ReplyCode uint16
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ID implements Method.
func (*ChannelClose) ID() MethodID { return IDChannelClose }

func (m *ChannelClose) fields(c *codec) {
	c.u16(&m.ReplyCode)
	c.short(&m.ReplyText)
	c.u16(&m.ClassID)
	c.u16(&m.MethodID)
}

// ChannelCloseOk answers ChannelClose.
type ChannelCloseOk struct{}

// ID implements Method.
func (*ChannelCloseOk) ID() MethodID { return IDChannelCloseOk }

func (*ChannelCloseOk) fields(*codec) {}

// ConfirmSelect turns publisher confirms on.
type ConfirmSelect struct{ NoWait bool }

// ID implements Method.
func (*ConfirmSelect) ID() MethodID { return IDConfirmSelect }

func (m *ConfirmSelect) fields(c *codec) { c.bits(&m.NoWait) }

// ConfirmSelectOk answers ConfirmSelect.
type ConfirmSelectOk struct{}

// ID implements Method.
func (*ConfirmSelectOk) ID() MethodID { return IDConfirmSelectOk }

func (*ConfirmSelectOk) fields(*codec) {}

// TxSelect makes the channel transactional.
type TxSelect struct{}

// ID implements Method.
func (*TxSelect) ID() MethodID { return IDTxSelect }

func (*TxSelect) fields(*codec) {}

// TxSelectOk answers TxSelect.
type TxSelectOk struct{}

// ID implements Method.
func (*TxSelectOk) ID() MethodID { return IDTxSelectOk }

func (*TxSelectOk) fields(*codec) {}

// TxCommit applies the open transaction.
type TxCommit struct{}

// ID implements Method.
func (*TxCommit) ID() MethodID { return IDTxCommit }

func (*TxCommit) fields(*codec) {}

// TxCommitOk answers TxCommit.
type TxCommitOk struct{}

// ID implements Method.
func (*TxCommitOk) ID() MethodID { return IDTxCommitOk }

func (*TxCommitOk) fields(*codec) {}

// TxRollback drops the open transaction.
type TxRollback struct{}

// ID implements Method.
func (*TxRollback) ID() MethodID { return IDTxRollback }

func (*TxRollback) fields(*codec) {}

// TxRollbackOk answers TxRollback.
type TxRollbackOk struct{}

// ID implements Method.
func (*TxRollbackOk) ID() MethodID { return IDTxRollbackOk }

func (*TxRollbackOk) fields(*codec) {}
