// Package clip draws the demo's videos, a ball that bounces over a gradient, and encodes them as browsers play them: H.264 in MP4.
package clip

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"math"
)

// The size of every clip. Both are multiples of a macroblock's side.
const (
	Width  = 256
	Height = 144
)

const (
	framesPerSecond = 15
	ballRadius      = 12
	floor           = Height - 16
)

// Clip is what one video looks like.
type Clip struct {
	Seconds     int
	Top, Bottom color.RGBA // of the sky
}

// MP4 returns the video, which has no sound.
func (c Clip) MP4() []byte {
	var e encoder
	frames := make([][]byte, c.Seconds*framesPerSecond)
	for i := range frames {
		frames[i] = e.encode(c.Frame(i))
	}
	return mux(frames)
}

// Cover returns one of the frames as a JPEG.
func (c Clip) Cover() []byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, c.Frame(c.Seconds*framesPerSecond/2), &jpeg.Options{Quality: 90}) // A buffer takes it all.
	return file.Bytes()
}

// Frame draws the nth picture. The ball crosses once, and bounces once a second.
func (c Clip) Frame(n int) *image.RGBA {
	picture := image.NewRGBA(image.Rect(0, 0, Width, Height))
	for y := range Height {
		row := blend(c.Top, c.Bottom, float64(y)/floor)
		if y >= floor {
			row = blend(c.Top, color.RGBA{}, 0.6)
		}
		draw.Draw(picture, image.Rect(0, y, Width, y+1), image.NewUniform(row), image.Point{}, draw.Src)
	}

	seconds := float64(n) / framesPerSecond
	ballX := ballRadius + (Width-2*ballRadius)*seconds/float64(c.Seconds)
	ballY := floor - ballRadius - Height/2*math.Abs(math.Cos(math.Pi*seconds))
	for y := int(ballY) - ballRadius; y <= int(ballY)+ballRadius; y++ {
		for x := int(ballX) - ballRadius; x <= int(ballX)+ballRadius; x++ {
			covered := ballRadius - math.Hypot(float64(x)-ballX, float64(y)-ballY)
			picture.SetRGBA(x, y, blend(picture.RGBAAt(x, y), color.RGBA{R: 255, G: 250, B: 235}, covered))
		}
	}
	return picture
}

// blend returns the opaque colour that is a share of the way from one to another.
func blend(from, to color.RGBA, share float64) color.RGBA {
	share = min(max(share, 0), 1)
	mix := func(a, b uint8) uint8 { return uint8(math.Round(float64(a)*(1-share) + float64(b)*share)) }
	return color.RGBA{R: mix(from.R, to.R), G: mix(from.G, to.G), B: mix(from.B, to.B), A: 255}
}
