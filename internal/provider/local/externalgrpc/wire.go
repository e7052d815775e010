package externalgrpc

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is a protocol buffer that is being written.
type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, value string) message {
	return m.bytes(field, []byte(value))
}

func (m message) number(field protowire.Number, value int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

// fields is a protocol buffer that has been read. An absent field has its zero value.
type fields struct {
	numbers map[protowire.Number]uint64
	chunks  map[protowire.Number][][]byte
}

func parse(data []byte) (fields, error) {
	f := fields{numbers: map[protowire.Number]uint64{}, chunks: map[protowire.Number][][]byte{}}
	for len(data) > 0 {
		field, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return f, fmt.Errorf("read a message: %w", protowire.ParseError(size))
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		switch value := data[tagSize:size]; kind {
		case protowire.VarintType:
			f.numbers[field], _ = protowire.ConsumeVarint(value)
		case protowire.BytesType:
			chunk, _ := protowire.ConsumeBytes(value)
			f.chunks[field] = append(f.chunks[field], chunk)
		}
		data = data[size:]
	}
	return f, nil
}

// number reads an int32, which is the protocol's only kind of integer.
func (f fields) number(field protowire.Number) int { return int(int32(f.numbers[field])) }

func (f fields) text(field protowire.Number) string {
	if all := f.chunks[field]; len(all) > 0 {
		return string(all[len(all)-1])
	}
	return ""
}

func (f fields) messages(field protowire.Number) ([]fields, error) {
	var all []fields
	for _, chunk := range f.chunks[field] {
		inner, err := parse(chunk)
		if err != nil {
			return nil, err
		}
		all = append(all, inner)
	}
	return all, nil
}

// codec hands gRPC's payloads through as they are.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) ([]byte, error) {
	m, ok := v.(message)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", v)
	}
	return m, nil
}

func (codec) Unmarshal(data []byte, v any) (err error) {
	f, ok := v.(*fields)
	if !ok {
		return fmt.Errorf("cannot read into a %T", v)
	}
	*f, err = parse(data)
	return err
}
