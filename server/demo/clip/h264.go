package clip

import (
	"image"
	"image/color"
	"math/bits"
)

// The stream is H.264's Constrained Baseline profile, with no compression but one: a macroblock is either
// stored as it is (I_PCM), or skipped because the frame before has the same. Comments give the standard's names.
const (
	profile, constraints, level = 66, 0xc0, 30

	blockSide    = 16
	blocksAcross = Width / blockSide
	blocksDown   = Height / blockSide
	frameNumBits = 8
)

// The first byte of each kind of NAL unit.
const (
	nalSlice              = 0x61
	nalKeySlice           = 0x65
	nalSequenceParameters = 0x67
	nalPictureParameters  = 0x68
)

func sequenceParameters() []byte {
	w := bitWriter{bytes: []byte{profile, constraints, level}}
	w.golomb(0)                // seq_parameter_set_id
	w.golomb(frameNumBits - 4) // log2_max_frame_num_minus4
	w.golomb(2)                // pic_order_cnt_type: frames are shown in the order in which they come
	w.golomb(1)                // max_num_ref_frames
	w.fixed(0, 1)              // gaps_in_frame_num_value_allowed_flag
	w.golomb(blocksAcross - 1) // pic_width_in_mbs_minus1
	w.golomb(blocksDown - 1)   // pic_height_in_map_units_minus1
	w.fixed(0b1100, 4)         // frame_mbs_only_flag, direct_8x8_inference_flag, no cropping, no VUI
	return w.unit(nalSequenceParameters)
}

func pictureParameters() []byte {
	var w bitWriter
	w.golomb(0)       // pic_parameter_set_id
	w.golomb(0)       // seq_parameter_set_id
	w.fixed(0, 2)     // CAVLC, and no field order
	w.golomb(0)       // num_slice_groups_minus1
	w.golomb(0)       // num_ref_idx_l0_default_active_minus1
	w.golomb(0)       // num_ref_idx_l1_default_active_minus1
	w.fixed(0, 3)     // no weighted prediction
	w.golomb(0)       // pic_init_qp_minus26
	w.golomb(0)       // pic_init_qs_minus26
	w.golomb(0)       // chroma_qp_index_offset
	w.fixed(0b100, 3) // deblocking_filter_control_present_flag, and two flags that are off
	return w.unit(nalPictureParameters)
}

// macroblock is 16×16 samples of Y, and then 8×8 each of Cb and Cr.
type macroblock [384]byte

type encoder struct {
	frames   uint
	previous [blocksAcross * blocksDown]macroblock
}

// encode returns the next frame as one NAL unit. Only the first is a key frame.
func (e *encoder) encode(picture *image.RGBA) []byte {
	isKey := e.frames == 0
	var kind, sliceType, pcmType uint = nalSlice, 5, 30 // a P slice
	if isKey {
		kind, sliceType, pcmType = nalKeySlice, 7, 25 // an I slice
	}
	var w bitWriter
	w.golomb(0) // first_mb_in_slice
	w.golomb(sliceType)
	w.golomb(0)                     // pic_parameter_set_id
	w.fixed(e.frames, frameNumBits) // frame_num, which wraps
	if isKey {
		w.golomb(0)   // idr_pic_id
		w.fixed(0, 2) // no_output_of_prior_pics_flag, long_term_reference_flag
	} else {
		w.fixed(0, 3) // the default count, order and marking of reference frames
	}
	w.golomb(0) // slice_qp_delta
	w.golomb(1) // disable_deblocking_filter_idc

	var skipped uint
	for i := range e.previous {
		block := blockAt(picture, i%blocksAcross*blockSide, i/blocksAcross*blockSide)
		if !isKey {
			if block == e.previous[i] {
				skipped++
				continue
			}
			w.golomb(skipped) // mb_skip_run
		}
		w.golomb(pcmType) // mb_type
		w.aligned(block[:])
		e.previous[i], skipped = block, 0
	}
	if skipped > 0 {
		w.golomb(skipped)
	}
	e.frames++
	return w.unit(byte(kind))
}

// blockAt converts a square of a picture. Video's samples have a narrower range than JPEG's.
func blockAt(picture *image.RGBA, left, top int) (block macroblock) {
	for y := range blockSide {
		for x := range blockSide {
			pixel := picture.RGBAAt(left+x, top+y)
			luma, blue, red := color.RGBToYCbCr(pixel.R, pixel.G, pixel.B)
			block[y*blockSide+x] = byte(16 + int(luma)*219/255)
			block[256+y/2*8+x/2] = byte(16 + int(blue)*224/255)
			block[320+y/2*8+x/2] = byte(16 + int(red)*224/255)
		}
	}
	return block
}

type bitWriter struct {
	bytes []byte
	free  int // bits of the last byte
}

// fixed writes the low bits of a value.
func (w *bitWriter) fixed(value uint, width int) {
	for bit := width - 1; bit >= 0; bit-- {
		if w.free == 0 {
			w.bytes, w.free = append(w.bytes, 0), 8
		}
		w.free--
		w.bytes[len(w.bytes)-1] |= byte(value>>bit&1) << w.free
	}
}

// golomb writes a value in the Exp-Golomb code. Zero is the same whether its field is signed or not.
func (w *bitWriter) golomb(value uint) { w.fixed(value+1, 2*bits.Len(value+1)-1) }

// aligned fills the last byte with zeros, and adds whole ones.
func (w *bitWriter) aligned(bytes []byte) { w.bytes, w.free = append(w.bytes, bytes...), 0 }

// unit ends the bits and returns them as a NAL unit, escaping whatever would read as the start of another.
func (w *bitWriter) unit(kind byte) []byte {
	w.fixed(1, 1) // rbsp_stop_one_bit
	unit := []byte{kind}
	for _, b := range w.bytes {
		if n := len(unit); n > 2 && unit[n-2] == 0 && unit[n-1] == 0 && b <= 3 {
			unit = append(unit, 3)
		}
		unit = append(unit, b)
	}
	return unit
}
