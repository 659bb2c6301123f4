package clip

import (
	"image/color"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

func TestFFmpegDecodesWhatWasDrawn(t *testing.T) {
	t.Parallel()
	c := Clip{Seconds: 2, Top: color.RGBA{B: 90}, Bottom: color.RGBA{R: 250, G: 120}}
	path := filepath.Join(t.TempDir(), "clip.mp4")
	testenv.OK(t, os.WriteFile(path, c.MP4(), 0o600))
	run := func(program, options string) []byte {
		var complaints strings.Builder
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), append([]string{"-v", "warning", "-i", path}, strings.Fields(options)...)...)
		cmd.Stderr = &complaints
		out, err := cmd.Output()
		testenv.Equal(t, "what "+program+" complains of", complaints.String(), "")
		testenv.OK(t, err)
		return out
	}
	described := run("ffprobe", "-show_entries stream=codec_name,profile,width,height,pix_fmt,duration -of csv=p=0")
	testenv.Equal(t, "the stream", string(described), "h264,Constrained Baseline,256,144,yuv420p,2.000000\n")

	const frameBytes = Width * Height * 3
	decoded := run("ffmpeg", "-err_detect explode -f rawvideo -pix_fmt rgb24 -")
	testenv.Equal(t, "frames", len(decoded)/frameBytes, c.Seconds*framesPerSecond)
	brightness := func(pixel []byte) int {
		luma, _, _ := color.RGBToYCbCr(pixel[0], pixel[1], pixel[2])
		return int(luma)
	}
	for n := range c.Seconds * framesPerSecond {
		drawn := c.Frame(n)
		for channel := range 3 { // of the first pixel, which is plain sky
			if off := int(drawn.Pix[channel]) - int(decoded[n*frameBytes+channel]); max(off, -off) > 16 {
				t.Fatalf("channel %d of frame %d is off by %d", channel, n, off)
			}
		}
		for i := range Width * Height {
			// Four pixels share their colour, so those at an edge are a little off.
			if off := brightness(drawn.Pix[4*i:]) - brightness(decoded[n*frameBytes+3*i:]); max(off, -off) > 32 {
				t.Fatalf("pixel %d of frame %d is off by %d", i, n, off)
			}
		}
	}
}
