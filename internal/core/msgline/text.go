package msgline

import (
	"encoding/base64"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// appendString appends a JSON string that is safe to print. Each byte that is not UTF-8 becomes U+FFFD.
func appendString(dst, text []byte) []byte {
	dst = appendEscaped(append(dst, '"'), text)
	return append(dst, '"')
}

// appendEscaped is appendString without the quotes.
func appendEscaped(dst, text []byte) []byte {
	copied := 0
	for i := 0; i < len(text); {
		if c := text[i]; c >= ' ' && c <= '~' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || !unicode.IsGraphic(r) {
			dst = append(dst, text[copied:i]...)
			dst = appendEscape(dst, r)
			copied = i + size
		}
		i += size
	}
	return append(dst, text[copied:]...)
}

func appendEscape(dst []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	}
	if utf16.RuneLen(r) == 2 {
		high, low := utf16.EncodeRune(r)
		return appendEscape(appendEscape(dst, high), low)
	}
	const digits = "0123456789abcdef"
	return append(dst, '\\', 'u', digits[r>>12], digits[r>>8&15], digits[r>>4&15], digits[r&15])
}

func appendBase64(dst, data []byte) []byte {
	dst = append(dst, '"')
	dst = base64.StdEncoding.AppendEncode(dst, data)
	return append(dst, '"')
}

// appendText appends a string if data is UTF-8, and otherwise {"base64":…}.
func appendText(dst, data []byte) []byte {
	if utf8.Valid(data) {
		return appendString(dst, data)
	}
	dst = append(dst, `{"base64":`...)
	dst = appendBase64(dst, data)
	return append(dst, '}')
}

// shown returns text as it is read back from appendString.
func shown(text []byte) string {
	if utf8.Valid(text) {
		return string(text)
	}
	return string([]rune(string(text)))
}

// appendComma starts an element of the object or the array that dst ends in.
func appendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// appendKey starts a member whose name needs no escapes.
func appendKey(dst []byte, name string) []byte {
	dst = append(appendComma(dst), '"')
	dst = append(dst, name...)
	return append(dst, '"', ':')
}
