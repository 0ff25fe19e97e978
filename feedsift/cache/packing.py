"""The smaller form in which Redis holds the verdict of an allowed post.

It is `1 SEQUENCE HEADER`, a line break, and the JSON in raw DEFLATE. The 1 is the form's version.
write.lua adds the first two parts, and reads only the first line.
"""

import re
import zlib

import orjson

from feedsift.records.labels import NO_SIGNAL
from feedsift.records.verdict import Verdict, sortable_time

from .keys import author_bucket, subreddit_key

# A verdict is too short to learn its own repeats from. Changing this needs a new version.
DICTIONARY = (
    b'"image_fallback":"https://cdn.bsky.app/img/feed_thumbnail/plain/did:plc:@jpeg","cid":"bafyrei'
    b'https://bsky.app/profile/did:plc:/post/https://lemmy.world/pictrs/image/.webp.png.jpeg"bsky:'
    b'"label":"unsure","image":"none","image_statuses":[],"image_index":null,"not_needed"'
    b'"overruled":{"by":"rule","model_action":"review","model_label":"'
    b" of the and to in for with that this is you was on my it"
    b'https://i.imgur.com/https://www.reddit.com/r/"image_url":null,"images":[],"link":null,'
    b'{"schema":2,"id":"","revision":[],"sequence":0,"model":"default-v1-","decided_at":"'
    b'Z","post":{"title":"","image_url":"https://preview.redd.it/.jpg?width=320&crop=smart&auto='
    b'webp&s=","subreddit":"","permalink":"/r//comments/","created_utc":17.0,"body":null,"images":'
    b'["https://i.redd.it/"],"link":"https://www.","author":""},"scores":{"true":0.,"satire":0.0,'
    b'"false_connection":0.0,"imposter":0.0,"manipulated":0.0,"misleading":0.0},"risk":0.00,'
    b'"action":"allow","label":"no_signal","image":"used","image_statuses":["used"],'
    b'"image_index":0,"matches":[],"rule":null,"review":null}'
)
_VERSION = b"1 "
# A window of 4 KiB is quicker to set up than the usual 32.
_RAW_DEFLATE = -12
_SEQUENCE = re.compile(rb'(?<=\],"sequence":)\d+')


def pack(verdict: Verdict, text: bytes) -> bytes:
    """All but the version and the sequence. `text` is the verdict's JSON."""
    post = verdict.post
    header = orjson.dumps(
        [
            *verdict.revision,
            sortable_time(verdict.decided_at),
            "" if verdict.label == NO_SIGNAL else verdict.label,
            subreddit_key(post.subreddit or ""),
            author_bucket(post.author) if post.author else "",
        ]
    )
    deflate = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=5, zdict=DICTIONARY + header)
    return b"%b\n%b%b" % (header, deflate.compress(text), deflate.flush())


def unpack(stored: bytes) -> bytes:
    """The JSON, byte for byte. What is not packed is given back as it is."""
    if not stored.startswith(_VERSION):
        return stored
    line, _, deflated = stored.partition(b"\n")
    _, sequence, header = line.split(b" ", 2)
    text = zlib.decompressobj(_RAW_DEFLATE, DICTIONARY + header).decompress(deflated)
    return _SEQUENCE.sub(sequence, text, 1)
