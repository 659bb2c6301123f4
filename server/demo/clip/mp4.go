package clip

import (
	"encoding/binary"
	"slices"
)

// mux returns an MP4 file of one track, whose frames are NAL units in one chunk. Its index comes first, so it plays while it loads.
func mux(frames [][]byte) []byte {
	var chunk []byte
	sizes := make([]int, len(frames))
	for i, frame := range frames {
		chunk = append(append(chunk, words(len(frame))...), frame...)
		sizes[i] = 4 + len(frame)
	}
	brands := box("ftyp", []byte("isom"), words(0), []byte("isomavc1mp41"))
	chunkOffset := len(brands) + len(index(sizes, 0)) + len(box("mdat"))
	return slices.Concat(brands, index(sizes, chunkOffset), box("mdat", chunk))
}

// index returns the moov box. Times are counted in frames. Most boxes begin with a word for their version and flags.
func index(sizes []int, chunkOffset int) []byte {
	const one, trackID, enabled, selfContained, undeterminedLanguage = 1 << 16, 1, 3, 1, 0x55c4
	frames, identityMatrix := len(sizes), words(one, 0, 0, 0, one, 0, 0, 0, 1<<30)
	samples := box("stbl",
		box("stsd", words(0, 1), codec()),
		box("stts", words(0, 1, frames, 1)),    // each frame lasts for one tick
		box("stss", words(0, 1, 1)),            // the first is the one key frame
		box("stsc", words(0, 1, 1, frames, 1)), // all are in the first chunk
		box("stsz", words(0, 0, frames), words(sizes...)),
		box("stco", words(0, 1, chunkOffset)),
	)
	return box("moov",
		box("mvhd", words(0, 0, 0, framesPerSecond, frames, one, 1<<24, 0, 0), identityMatrix, make([]byte, 24), words(trackID+1)),
		box("trak",
			box("tkhd", words(enabled, 0, 0, trackID, 0, frames, 0, 0, 0, 0), identityMatrix, words(Width*one, Height*one)),
			box("mdia",
				box("mdhd", words(0, 0, 0, framesPerSecond, frames), halves(undeterminedLanguage, 0)),
				box("hdlr", words(0, 0), []byte("vide"), make([]byte, 13)),
				box("minf",
					box("vmhd", words(1, 0, 0)),
					box("dinf", box("dref", words(0, 1), box("url ", words(selfContained)))),
					samples,
				),
			),
		),
	)
}

// codec returns the description of the frames.
func codec() []byte {
	const dotsPerInch, depth, fourByteLengths, oneSequenceSet = 72 << 16, 24, 0xff, 0xe1
	sequence, picture := sequenceParameters(), pictureParameters()
	return box("avc1",
		halves(0, 0, 0, 1), make([]byte, 16), halves(Width, Height), words(dotsPerInch, dotsPerInch, 0), halves(1), make([]byte, 32), halves(depth, 0xffff),
		box("avcC",
			[]byte{1, profile, constraints, level, fourByteLengths},
			[]byte{oneSequenceSet}, halves(len(sequence)), sequence,
			[]byte{1}, halves(len(picture)), picture,
		),
	)
}

func box(name string, contents ...[]byte) []byte {
	body := slices.Concat(contents...)
	return slices.Concat(words(8+len(body)), []byte(name), body)
}

// words returns numbers of 32 bits.
func words(numbers ...int) (bytes []byte) {
	for _, number := range numbers {
		bytes = binary.BigEndian.AppendUint32(bytes, uint32(number))
	}
	return bytes
}

// halves returns numbers of 16 bits.
func halves(numbers ...int) (bytes []byte) {
	for _, number := range numbers {
		bytes = binary.BigEndian.AppendUint16(bytes, uint16(number))
	}
	return bytes
}
