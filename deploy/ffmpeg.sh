#!/bin/sh
# The steps of ffmpeg.yaml, for `gaojian worker`: ffmpeg.sh probe|cover|transcode INPUT OUTPUT_DIRECTORY
set -eu
step=$1 input=$2 output=$3

# A creator chose the input. Playlists and scripts (HLS, DASH, concat) would have ffmpeg read other
# files and URLs, so only containers that hold their own media are let in, and no network protocol.
guard='-v error -protocol_whitelist file -format_whitelist mov,matroska,avi,flv,mpegts,mpeg,ogg,asf'

# fit PIXELS prints a filter that bounds the longer side, and makes the pixels square and both sides even, as H.264 needs.
fit() {
	shrink="min(1,$1/max(iw*sar,ih))"
	echo "scale=w='max(2,2*trunc(iw*sar*$shrink/2))':h='max(2,2*trunc(ih*$shrink/2))',setsar=1"
}

# convert OPTION... runs ffmpeg on the first video stream that is not an album's picture, and drops
# what the camera noted, such as where it was. A shell does not pass the worker's SIGTERM on by itself.
convert() {
	trap 'kill -KILL $!' TERM INT
	ffmpeg -nostdin $guard -i "$input" -map 0:V:0 -map_metadata -1 -map_chapters -1 "$@" &
	wait $!
}

# show FILE ENTRY [OPTION...] prints one of ffprobe's entries.
show() {
	file=$1 entry=$2
	shift 2
	ffprobe $guard -select_streams V:0 -show_entries "$entry" -of default=noprint_wrappers=1:nokey=1 "$@" "$file"
}

case $step in
probe)
	# Status 1 is ffprobe's verdict on the file. Any other is this machine's trouble, and is tried again.
	status=0
	frames=$(show "$input" frame=width -read_intervals '%+#300') || status=$?
	[ "$status" -le 1 ] || exit "$status"
	if [ -z "$frames" ]; then
		echo "$CREATOR_MARK the file is not a video that we can read; upload an MP4, MOV, MKV, WebM, AVI or FLV file" >&2
		exit 65
	fi
	# A browser's recording does not state its length. The transcode measures that one.
	seconds=$(show "$input" format=duration)
	[ "$seconds" = N/A ] || echo "$seconds" >"$output/duration"
	;;
cover)
	convert -vf "$(fit 1280),thumbnail" -frames:v 1 -q:v 3 -update 1 "$output/cover.jpg"
	;;
transcode)
	video=$output/video.mp4
	convert -map '0:a:0?' -vf "$(fit 1920),format=yuv420p" -fpsmax 60 -c:v libx264 -preset veryfast -crf 23 \
		-c:a aac -ac 2 -ar 48000 -b:a 128k -movflags +faststart "$video"
	show "$video" format=duration >"$output/duration"
	width=$(show "$video" stream=width)
	height=$(show "$video" stream=height)
	printf '{"renditions": [{"url": "video.mp4", "width": %d, "height": %d}]}\n' "$width" "$height" >"$output/output.json"
	;;
*)
	echo "ffmpeg.sh has no step $step" >&2
	exit 64
	;;
esac
