package front

import "testing"

func TestAPublisherIsToldOnceOfAnAlarmAndOfItsEnd(t *testing.T) {
	type test struct {
		end  func(*rig)
		want string
	}
	forEach(t, map[string]test{
		"the alarm ends":      {end: func(r *rig) { r.setAlarm("") }, want: "unblocked; returned <nil>"},
		"the connection ends": {end: func(r *rig) { r.conn.Stop(nil) }, want: "unblocked; returned " + ErrStopped.Error()},
	}, func(r *rig, c test) {
		r.is(r.conn.AwaitNoAlarm(), nil)
		r.saw("")
		tx := r.conn.NewTxSpace()
		defer tx.Release()
		r.is(tx.Charge(1000), nil)

		r.setAlarm("low on memory")
		r.begin(r.conn.AwaitNoAlarm)
		r.saw("blocked: low on memory")
		r.setAlarm("low on memory & disk")
		r.saw("")
		r.is(r.conn.IsBlocked(), true)
		r.is(r.server.Memory.Blocked.Used(), 1000)
		c.end(r)
		r.saw(c.want)
	})
}

func TestAStalledWriteCountsAsABlock(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, stalled := range []bool{false, true, true, false} {
			r.conn.Stalled(stalled)
		}
		r.saw("blocked: low on disk; unblocked")
	})
}
