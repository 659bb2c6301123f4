// Says so when none of a video's sources plays. A browser would show only a dead player.

function showFailure() {
  const video = document.getElementById("video");
  if (!video) return;
  video.hidden = Boolean(video.error) || video.networkState === video.NETWORK_NO_SOURCE;
  document.getElementById("unplayable").hidden = !video.hidden;
}

// A source's error comes just before the browser tries the next one or gives up.
for (const type of ["error", "loadstart", "loadedmetadata"]) addEventListener(type, () => setTimeout(showFailure), true);
addEventListener("load", showFailure);
