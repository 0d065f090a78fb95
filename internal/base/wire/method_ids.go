package wire

// The ids of all methods.
const (
	IDConnectionStart          MethodID = 10<<16 | 10
	IDConnectionStartOk        MethodID = 10<<16 | 11
	IDConnectionSecure         MethodID = 10<<16 | 20
	IDConnectionSecureOk       MethodID = 10<<16 | 21
	IDConnectionTune           MethodID = 10<<16 | 30
	IDConnectionTuneOk         MethodID = 10<<16 | 31
	IDConnectionOpen           MethodID = 10<<16 | 40
	IDConnectionOpenOk         MethodID = 10<<16 | 41
	IDConnectionClose          MethodID = 10<<16 | 50
	IDConnectionCloseOk        MethodID = 10<<16 | 51
	IDConnectionBlocked        MethodID = 10<<16 | 60
	IDConnectionUnblocked      MethodID = 10<<16 | 61
	IDConnectionUpdateSecret   MethodID = 10<<16 | 70
	IDConnectionUpdateSecretOk MethodID = 10<<16 | 71

	IDChannelOpen    MethodID = 20<<16 | 10
	IDChannelOpenOk  MethodID = 20<<16 | 11
	IDChannelFlow    MethodID = 20<<16 | 20
	IDChannelFlowOk  MethodID = 20<<16 | 21
	IDChannelClose   MethodID = 20<<16 | 40
	IDChannelCloseOk MethodID = 20<<16 | 41

	IDExchangeDeclare   MethodID = 40<<16 | 10
	IDExchangeDeclareOk MethodID = 40<<16 | 11
	IDExchangeDelete    MethodID = 40<<16 | 20
	IDExchangeDeleteOk  MethodID = 40<<16 | 21
	IDExchangeBind      MethodID = 40<<16 | 30
	IDExchangeBindOk    MethodID = 40<<16 | 31
	IDExchangeUnbind    MethodID = 40<<16 | 40
	IDExchangeUnbindOk  MethodID = 40<<16 | 51

	IDQueueDeclare   MethodID = 50<<16 | 10
	IDQueueDeclareOk MethodID = 50<<16 | 11
	IDQueueBind      MethodID = 50<<16 | 20
	IDQueueBindOk    MethodID = 50<<16 | 21
	IDQueuePurge     MethodID = 50<<16 | 30
	IDQueuePurgeOk   MethodID = 50<<16 | 31
	IDQueueDelete    MethodID = 50<<16 | 40
	IDQueueDeleteOk  MethodID = 50<<16 | 41
	IDQueueUnbind    MethodID = 50<<16 | 50
	IDQueueUnbindOk  MethodID = 50<<16 | 51

	IDBasicQos          MethodID = 60<<16 | 10
	IDBasicQosOk        MethodID = 60<<16 | 11
	IDBasicConsume      MethodID = 60<<16 | 20
	IDBasicConsumeOk    MethodID = 60<<16 | 21
	IDBasicCancel       MethodID = 60<<16 | 30
	IDBasicCancelOk     MethodID = 60<<16 | 31
	IDBasicPublish      MethodID = 60<<16 | 40
	IDBasicReturn       MethodID = 60<<16 | 50
	IDBasicDeliver      MethodID = 60<<16 | 60
	IDBasicGet          MethodID = 60<<16 | 70
	IDBasicGetOk        MethodID = 60<<16 | 71
	IDBasicGetEmpty     MethodID = 60<<16 | 72
	IDBasicAck          MethodID = 60<<16 | 80
	IDBasicReject       MethodID = 60<<16 | 90
	IDBasicRecoverAsync MethodID = 60<<16 | 100
	IDBasicRecover      MethodID = 60<<16 | 110
	IDBasicRecoverOk    MethodID = 60<<16 | 111
	IDBasicNack         MethodID = 60<<16 | 120

	IDConfirmSelect   MethodID = 85<<16 | 10
	IDConfirmSelectOk MethodID = 85<<16 | 11

	IDTxSelect     MethodID = 90<<16 | 10
	IDTxSelectOk   MethodID = 90<<16 | 11
	IDTxCommit     MethodID = 90<<16 | 20
	IDTxCommitOk   MethodID = 90<<16 | 21
	IDTxRollback   MethodID = 90<<16 | 30
	IDTxRollbackOk MethodID = 90<<16 | 31
)

var methods = map[MethodID]methodType{
	IDConnectionStart:          named[ConnectionStart]("connection.start"),
	IDConnectionStartOk:        named[ConnectionStartOk]("connection.start-ok"),
	IDConnectionSecure:         named[ConnectionSecure]("connection.secure"),
	IDConnectionSecureOk:       named[ConnectionSecureOk]("connection.secure-ok"),
	IDConnectionTune:           named[ConnectionTune]("connection.tune"),
	IDConnectionTuneOk:         named[ConnectionTuneOk]("connection.tune-ok"),
	IDConnectionOpen:           named[ConnectionOpen]("connection.open"),
	IDConnectionOpenOk:         named[ConnectionOpenOk]("connection.open-ok"),
	IDConnectionClose:          named[ConnectionClose]("connection.close"),
	IDConnectionCloseOk:        named[ConnectionCloseOk]("connection.close-ok"),
	IDConnectionBlocked:        named[ConnectionBlocked]("connection.blocked"),
	IDConnectionUnblocked:      named[ConnectionUnblocked]("connection.unblocked"),
	IDConnectionUpdateSecret:   named[ConnectionUpdateSecret]("connection.update-secret"),
	IDConnectionUpdateSecretOk: named[ConnectionUpdateSecretOk]("connection.update-secret-ok"),

	IDChannelOpen:    named[ChannelOpen]("channel.open"),
	IDChannelOpenOk:  named[ChannelOpenOk]("channel.open-ok"),
	IDChannelFlow:    named[ChannelFlow]("channel.flow"),
	IDChannelFlowOk:  named[ChannelFlowOk]("channel.flow-ok"),
	IDChannelClose:   named[ChannelClose]("channel.close"),
	IDChannelCloseOk: named[ChannelCloseOk]("channel.close-ok"),

	IDExchangeDeclare:   named[ExchangeDeclare]("exchange.declare"),
	IDExchangeDeclareOk: named[ExchangeDeclareOk]("exchange.declare-ok"),
	IDExchangeDelete:    named[ExchangeDelete]("exchange.delete"),
	IDExchangeDeleteOk:  named[ExchangeDeleteOk]("exchange.delete-ok"),
	IDExchangeBind:      named[ExchangeBind]("exchange.bind"),
	IDExchangeBindOk:    named[ExchangeBindOk]("exchange.bind-ok"),
	IDExchangeUnbind:    named[ExchangeUnbind]("exchange.unbind"),
	IDExchangeUnbindOk:  named[ExchangeUnbindOk]("exchange.unbind-ok"),

	IDQueueDeclare:   named[QueueDeclare]("queue.declare"),
	IDQueueDeclareOk: named[QueueDeclareOk]("queue.declare-ok"),
	IDQueueBind:      named[QueueBind]("queue.bind"),
	IDQueueBindOk:    named[QueueBindOk]("queue.bind-ok"),
	IDQueuePurge:     named[QueuePurge]("queue.purge"),
	IDQueuePurgeOk:   named[QueuePurgeOk]("queue.purge-ok"),
	IDQueueDelete:    named[QueueDelete]("queue.delete"),
	IDQueueDeleteOk:  named[QueueDeleteOk]("queue.delete-ok"),
	IDQueueUnbind:    named[QueueUnbind]("queue.unbind"),
	IDQueueUnbindOk:  named[QueueUnbindOk]("queue.unbind-ok"),

	IDBasicQos:          named[BasicQos]("basic.qos"),
	IDBasicQosOk:        named[BasicQosOk]("basic.qos-ok"),
	IDBasicConsume:      named[BasicConsume]("basic.consume"),
	IDBasicConsumeOk:    named[BasicConsumeOk]("basic.consume-ok"),
	IDBasicCancel:       named[BasicCancel]("basic.cancel"),
	IDBasicCancelOk:     named[BasicCancelOk]("basic.cancel-ok"),
	IDBasicPublish:      named[BasicPublish]("basic.publish"),
	IDBasicReturn:       named[BasicReturn]("basic.return"),
	IDBasicDeliver:      named[BasicDeliver]("basic.deliver"),
	IDBasicGet:          named[BasicGet]("basic.get"),
	IDBasicGetOk:        named[BasicGetOk]("basic.get-ok"),
	IDBasicGetEmpty:     named[BasicGetEmpty]("basic.get-empty"),
	IDBasicAck:          named[BasicAck]("basic.ack"),
	IDBasicReject:       named[BasicReject]("basic.reject"),
	IDBasicRecoverAsync: named[BasicRecoverAsync]("basic.recover-async"),
	IDBasicRecover:      named[BasicRecover]("basic.recover"),
	IDBasicRecoverOk:    named[BasicRecoverOk]("basic.recover-ok"),
	IDBasicNack:         named[BasicNack]("basic.nack"),

	IDConfirmSelect:   named[ConfirmSelect]("confirm.select"),
	IDConfirmSelectOk: named[ConfirmSelectOk]("confirm.select-ok"),

	IDTxSelect:     named[TxSelect]("tx.select"),
	IDTxSelectOk:   named[TxSelectOk]("tx.select-ok"),
	IDTxCommit:     named[TxCommit]("tx.commit"),
	IDTxCommitOk:   named[TxCommitOk]("tx.commit-ok"),
	IDTxRollback:   named[TxRollback]("tx.rollback"),
	IDTxRollbackOk: named[TxRollbackOk]("tx.rollback-ok"),
}
