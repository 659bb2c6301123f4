time_zone: "+00:00"
tag_separator: ","
archive:
  table: archive
  columns:
    aid: id
    mid: mid
    category_id: typeid
    title: title
    description: content
    tags: tag
    cover_url: cover
    copyright: copyright
    state: state
    visibility: only_self
    published_at: pubtime
    created_at: ctime
  codes:
    state:
      open: [0, 1]
      in_review: [-1, -6]
      rejected: [-2]
      locked: [-4]
      deleted: [-100]
    visibility:
      public: [0]
      private: [1]
    copyright:
      unspecified: [0]
      original: [1]
      repost: [2]
video:
  table: archive_video
  columns:
    cid: id
    aid: aid
    position: index_order
    title: eptitle
    filename: filename
    duration_seconds: duration
ignore:
  - archive.note
  - archive.mtime
