package wire

// This file holds the frames that every message causes. They are coded by hand
// so that they cost no allocation; tests hold them equal to the general codec.

const (
	classBasic = 60

	// ContentHeaderOverhead is the size of a header frame less its properties.
	ContentHeaderOverhead = FrameOverhead + contentHead
	contentHead           = 12 // class, weight and body size
)

// ParsePublish reads a basic.publish.
func ParsePublish(payload []byte) (exchange, key []byte, mandatory, immediate, ok bool) {
	if len(payload) < 6 || PeekMethod(payload) != IDBasicPublish {
		return nil, nil, false, false, false
	}
	exchange, rest, _ := cutShort(payload[6:]) // a failure carries into the next cut
	key, rest, _ = cutShort(rest)
	if len(rest) != 1 {
		return nil, nil, false, false, false
	}
	return exchange, key, rest[0]&1 != 0, rest[0]&2 != 0, true
}

// ParseDeliver reads a basic.deliver.
func ParseDeliver(payload []byte) (consumerTag []byte, tag uint64, redelivered bool, exchange, key []byte, ok bool) {
	if PeekMethod(payload) != IDBasicDeliver {
		return nil, 0, false, nil, nil, false
	}
	consumerTag, fixed, _ := cutShort(payload[4:])
	if len(fixed) < 9 {
		return nil, 0, false, nil, nil, false
	}
	exchange, rest, _ := cutShort(fixed[9:])
	key, rest, ok = cutShort(rest)
	if !ok || len(rest) != 0 {
		return nil, 0, false, nil, nil, false
	}
	return consumerTag, be.Uint64(fixed), fixed[8]&1 != 0, exchange, key, true
}

// ParseAck reads a basic.ack.
func ParseAck(payload []byte) (tag uint64, multiple, ok bool) {
	tag, flags, ok := parseSettle(payload, IDBasicAck)
	return tag, flags&1 != 0, ok
}

// ParseNack reads a basic.nack.
func ParseNack(payload []byte) (tag uint64, multiple, requeue, ok bool) {
	tag, flags, ok := parseSettle(payload, IDBasicNack)
	return tag, flags&1 != 0, flags&2 != 0, ok
}

// ParseReject reads a basic.reject.
func ParseReject(payload []byte) (tag uint64, requeue, ok bool) {
	tag, flags, ok := parseSettle(payload, IDBasicReject)
	return tag, flags&1 != 0, ok
}

func parseSettle(payload []byte, id MethodID) (tag uint64, flags byte, ok bool) {
	if len(payload) != 13 || MethodID(be.Uint32(payload)) != id {
		return 0, 0, false
	}
	return be.Uint64(payload[4:]), payload[12], true
}

// ParseContentHeader reads a header frame of the basic class. The properties
// are the flags and the list as sent, and are not checked: see Properties.Parse.
func ParseContentHeader(payload []byte) (bodySize uint64, properties []byte, ok bool) {
	if len(payload) < contentHead+2 || be.Uint16(payload) != classBasic {
		return 0, nil, false
	}
	return be.Uint64(payload[4:]), payload[contentHead:], true
}

// AppendPublish appends a basic.publish frame.
func AppendPublish(dst []byte, channel uint16, exchange, key []byte, mandatory bool) []byte {
	start := len(dst)
	dst = append(beginMethod(dst, channel, IDBasicPublish), 0, 0)
	dst = appendShort(appendShort(dst, exchange), key)
	return endFrame(append(dst, bits(mandatory, false)), start)
}

// AppendDeliver appends a basic.deliver frame.
func AppendDeliver(dst []byte, channel uint16, consumerTag string, tag uint64, redelivered bool, exchange, key []byte) []byte {
	start := len(dst)
	dst = appendShort(beginMethod(dst, channel, IDBasicDeliver), consumerTag)
	dst = append(be.AppendUint64(dst, tag), bits(redelivered, false))
	return endFrame(appendShort(appendShort(dst, exchange), key), start)
}

// AppendAck appends a basic.ack frame.
func AppendAck(dst []byte, channel uint16, tag uint64, multiple bool) []byte {
	return appendSettle(dst, channel, IDBasicAck, tag, bits(multiple, false))
}

// AppendNack appends a basic.nack frame.
func AppendNack(dst []byte, channel uint16, tag uint64, multiple, requeue bool) []byte {
	return appendSettle(dst, channel, IDBasicNack, tag, bits(multiple, requeue))
}

func appendSettle(dst []byte, channel uint16, id MethodID, tag uint64, flags byte) []byte {
	dst = append(dst, FrameMethod, byte(channel>>8), byte(channel), 0, 0, 0, 13)
	return append(be.AppendUint64(be.AppendUint32(dst, uint32(id)), tag), flags, frameEnd)
}

// AppendContentHeader appends a header frame. The properties are as
// Properties.Append encodes them; an empty slice stands for none.
func AppendContentHeader(dst []byte, channel uint16, bodySize int, properties []byte) []byte {
	dst = appendHead(dst, FrameHeader, channel, contentHead+max(len(properties), 2))
	dst = be.AppendUint64(append(dst, 0, classBasic, 0, 0), uint64(bodySize))
	if len(properties) < 2 {
		return append(dst, 0, 0, frameEnd)
	}
	return append(append(dst, properties...), frameEnd)
}

// AppendBody appends body as frames of at most frameMax bytes, or as one frame
// if frameMax is 0. An empty body has no frame.
func AppendBody(dst []byte, channel uint16, body []byte, frameMax int) []byte {
	for len(body) > 0 {
		n := len(body)
		if frameMax > FrameOverhead {
			n = min(n, frameMax-FrameOverhead)
		}
		dst = EndFrame(append(BeginBodyFrame(dst, channel, n), body[:n]...))
		body = body[n:]
	}
	return dst
}

// BeginBodyFrame starts a frame whose size bytes the caller appends itself, before EndFrame.
func BeginBodyFrame(dst []byte, channel uint16, size int) []byte {
	return appendHead(dst, FrameBody, channel, size)
}

// EndFrame appends the byte that ends every frame.
func EndFrame(dst []byte) []byte { return append(dst, frameEnd) }
