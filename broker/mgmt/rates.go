package mgmt

import "github.com/siltmq/siltmq/broker/internal/metrics"

// rate is the object that RabbitMQ puts beside a counter, under its name with _details.
type rate struct {
	Rate float64 `json:"rate"`
	// The rest is there if the request asks for history. AvgRate is the change a second over all samples.
	Samples metrics.Series `json:"samples,omitempty"`
	Avg     *float64       `json:"avg,omitempty"`
	AvgRate *float64       `json:"avg_rate,omitempty"`
}

func rateOf(r metrics.Reading, index int) rate { return rateWith(r.Rate(index), r.History(index)) }

func rateWith(perSecond float64, samples metrics.Series) rate {
	if len(samples) == 0 {
		return rate{Rate: perSecond}
	}
	return rate{Rate: perSecond, Samples: samples, Avg: new(samples.Mean()), AvgRate: new(samples.MeanRate())}
}

// flowStats are the message_stats of a queue.
type flowStats struct {
	Publish           int64 `json:"publish"`
	PublishDetails    rate  `json:"publish_details"`
	DeliverGet        int64 `json:"deliver_get"`
	DeliverGetDetails rate  `json:"deliver_get_details"`
	Redeliver         int64 `json:"redeliver"`
	RedeliverDetails  rate  `json:"redeliver_details"`
	Ack               int64 `json:"ack"`
	AckDetails        rate  `json:"ack_details"`
}

// trafficStats are the message_stats of a channel, a vhost or the node.
type trafficStats struct {
	flowStats
	Confirm                 int64 `json:"confirm"`
	ConfirmDetails          rate  `json:"confirm_details"`
	ReturnUnroutable        int64 `json:"return_unroutable"`
	ReturnUnroutableDetails rate  `json:"return_unroutable_details"`
	DropUnroutable          int64 `json:"drop_unroutable"`
	DropUnroutableDetails   rate  `json:"drop_unroutable_details"`
}

// exchangeStats are the message_stats of an exchange.
type exchangeStats struct {
	In         int64 `json:"publish_in"`
	InDetails  rate  `json:"publish_in_details"`
	Out        int64 `json:"publish_out"`
	OutDetails rate  `json:"publish_out_details"`
}

func showFlow(r metrics.Reading) flowStats {
	return flowStats{
		Publish:           r.Now[metrics.Published],
		PublishDetails:    rateOf(r, metrics.Published),
		DeliverGet:        r.Now[metrics.Delivered],
		DeliverGetDetails: rateOf(r, metrics.Delivered),
		Redeliver:         r.Now[metrics.Redelivered],
		RedeliverDetails:  rateOf(r, metrics.Redelivered),
		Ack:               r.Now[metrics.Acked],
		AckDetails:        rateOf(r, metrics.Acked),
	}
}

func showTraffic(r metrics.Reading) trafficStats {
	return trafficStats{
		flowStats:               showFlow(r),
		Confirm:                 r.Now[metrics.Confirmed],
		ConfirmDetails:          rateOf(r, metrics.Confirmed),
		ReturnUnroutable:        r.Now[metrics.Returned],
		ReturnUnroutableDetails: rateOf(r, metrics.Returned),
		DropUnroutable:          r.Now[metrics.Dropped],
		DropUnroutableDetails:   rateOf(r, metrics.Dropped),
	}
}

func showExchangeTraffic(r metrics.Reading) exchangeStats {
	return exchangeStats{
		In:         r.Now[metrics.In],
		InDetails:  rateOf(r, metrics.In),
		Out:        r.Now[metrics.Out],
		OutDetails: rateOf(r, metrics.Out),
	}
}

// addCount adds another node's count, rate and history.
func addCount(count *int64, r *rate, otherCount int64, otherRate rate) {
	*count += otherCount
	*r = rateWith(metrics.AddRates(r.Rate, otherRate.Rate), r.Samples.Plus(otherRate.Samples))
}

func (t *trafficStats) add(o *trafficStats) {
	addCount(&t.Publish, &t.PublishDetails, o.Publish, o.PublishDetails)
	addCount(&t.DeliverGet, &t.DeliverGetDetails, o.DeliverGet, o.DeliverGetDetails)
	addCount(&t.Redeliver, &t.RedeliverDetails, o.Redeliver, o.RedeliverDetails)
	addCount(&t.Ack, &t.AckDetails, o.Ack, o.AckDetails)
	addCount(&t.Confirm, &t.ConfirmDetails, o.Confirm, o.ConfirmDetails)
	addCount(&t.ReturnUnroutable, &t.ReturnUnroutableDetails, o.ReturnUnroutable, o.ReturnUnroutableDetails)
	addCount(&t.DropUnroutable, &t.DropUnroutableDetails, o.DropUnroutable, o.DropUnroutableDetails)
}
