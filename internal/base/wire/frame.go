package wire

import "errors"

// ProtocolHeader is what a client sends first.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// Frame types.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

const (
	// FrameOverhead is the bytes of a frame that are not payload.
	FrameOverhead = 8
	// FrameMinSize is the lowest frame_max that peers may agree on.
	FrameMinSize = 4096

	frameHead = 7
	frameEnd  = 0xCE
)

// Errors of ParseFrame.
var (
	ErrShort         = errors.New("frame is incomplete")
	ErrFrameTooLarge = errors.New("frame is larger than frame_max")
	ErrFrameEnd      = errors.New("frame has no end marker")
	ErrFrameType     = errors.New("unknown frame type")
)

// Frame is a view of one frame.
type Frame struct {
	Type    byte
	Channel uint16
	Payload []byte
}

// ParseFrame returns the frame at the start of buf and its size. frameMax
// limits the size, overhead included; 0 allows anything below 2 GiB.
//
// With ErrShort, size is how many bytes buf must hold, as far as is known. With
// any other error, f has the Type and Channel that the frame's head declared.
func ParseFrame(buf []byte, frameMax int) (f Frame, size int, err error) {
	if len(buf) < frameHead {
		return f, FrameOverhead, ErrShort
	}
	f.Type = buf[0]
	f.Channel = be.Uint16(buf[1:])
	if (f.Type < FrameMethod || f.Type > FrameBody) && f.Type != FrameHeartbeat {
		return f, 0, ErrFrameType
	}
	const largest = 1<<31 - 1
	if frameMax <= 0 {
		frameMax = largest
	}
	declared := uint64(be.Uint32(buf[3:])) + FrameOverhead
	size = int(min(declared, largest))
	if declared > uint64(frameMax) {
		return f, size, ErrFrameTooLarge
	}
	if len(buf) < size {
		return f, size, ErrShort
	}
	if buf[size-1] != frameEnd {
		return f, size, ErrFrameEnd
	}
	f.Payload = buf[frameHead : size-1 : size-1]
	return f, size, nil
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return append(appendHead(dst, FrameHeartbeat, 0, 0), frameEnd)
}

func appendHead(dst []byte, kind byte, channel uint16, size int) []byte {
	return append(dst, kind, byte(channel>>8), byte(channel),
		byte(size>>24), byte(size>>16), byte(size>>8), byte(size))
}

// beginMethod starts a method frame whose size endFrame fills in.
func beginMethod(dst []byte, channel uint16, id MethodID) []byte {
	return append(dst, FrameMethod, byte(channel>>8), byte(channel), 0, 0, 0, 0,
		byte(id>>24), byte(id>>16), byte(id>>8), byte(id))
}

// endFrame closes the frame that begins at dst[start].
func endFrame(dst []byte, start int) []byte {
	return append(putLength(dst, start+frameHead), frameEnd)
}
