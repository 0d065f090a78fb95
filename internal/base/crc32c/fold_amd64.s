#include "textflag.h"

// FOLD moves both lanes of from ahead by the distance in Y4, and adds them to onto, giving result.
#define FOLD(from, onto, result) \
	VPCLMULQDQ $0x00, Y4, from, Y5;   \
	VPCLMULQDQ $0x11, Y4, from, from; \
	VPXOR      onto, Y5, Y5;          \
	VPXOR      Y5, from, result

// func fold(sum uint32, data []byte, multipliers *[3][2]uint64) uint32
//
// fold_amd64.go has the steps. AX is the sum, SI the next byte, and CX how many are left.
TEXT ·fold(SB), NOSPLIT, $0-44
	MOVL sum+0(FP), AX
	MOVQ data_base+8(FP), SI
	MOVQ data_len+16(FP), CX
	NOTL AX
	CMPQ CX, $256
	JB   words

	// Step 1. The sum so far is added to the first four bytes.
	MOVQ           multipliers+32(FP), DI
	VMOVD          AX, X0
	VPXOR          (SI), Y0, Y0
	VMOVDQU        32(SI), Y1
	VMOVDQU        64(SI), Y2
	VMOVDQU        96(SI), Y3
	VBROADCASTI128 (DI), Y4
	ADDQ           $128, SI
	SUBQ           $128, CX

	// Step 2. A prefetch beyond the data cannot fault.
blocks:
	PREFETCHT0 1024(SI)
	PREFETCHT0 1088(SI)
	FOLD(Y0, (SI), Y0)
	FOLD(Y1, 32(SI), Y1)
	FOLD(Y2, 64(SI), Y2)
	FOLD(Y3, 96(SI), Y3)
	ADDQ $128, SI
	SUBQ $128, CX
	CMPQ CX, $128
	JAE  blocks

	// Step 3.
	VBROADCASTI128 16(DI), Y4
	FOLD(Y0, Y1, Y1)
	FOLD(Y1, Y2, Y2)
	FOLD(Y2, Y3, Y3)
	VEXTRACTI128   $1, Y3, X1
	VBROADCASTI128 32(DI), Y4
	FOLD(Y3, Y1, Y0)

	// Step 4.
	VMOVQ   X0, BX
	VPEXTRQ $1, X0, DX
	VZEROUPPER
	XORL    AX, AX
	CRC32Q  BX, AX
	CRC32Q  DX, AX

words:
	CMPQ   CX, $8
	JB     tail
	CRC32Q (SI), AX
	ADDQ   $8, SI
	SUBQ   $8, CX
	JMP    words

tail:
	TESTQ  $4, CX
	JZ     two
	CRC32L (SI), AX
	ADDQ   $4, SI

two:
	TESTQ  $2, CX
	JZ     one
	CRC32W (SI), AX
	ADDQ   $2, SI

one:
	TESTQ  $1, CX
	JZ     done
	CRC32B (SI), AX

done:
	NOTL AX
	MOVL AX, ret+40(FP)
	RET
