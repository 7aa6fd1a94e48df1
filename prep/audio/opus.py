"""Ogg Opus decoded without a demuxer, its 20 ms CELT packets joined six to one as RFC 6716, section 3.2.5, allows."""

import struct
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from prep.audio import ogg
from prep.audio.content import Content
from prep.audio.ffmpeg import Irregular, Run, as_packet, decode_runs, new_decoder
from prep.audio.limits import MAX_HOURS

_RATE = 48000
_MAX_PACKET_SAMPLES = 5760
# A packet's first byte holds the mode and frame length (five bits), stereo, and a code that is 0 for a single frame.
_FIRST_CELT = 16 << 3
_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4
_CODED_SIZES = [bytes([size] if size < 252 else [252 + size % 4, (size - 252) // 4]) for size in range(1276)]


def decode(content: Content) -> Iterator[Run]:
    """The samples of an undamaged file that holds one mono or stereo stream."""
    head = content.read(28, 19)
    if not head.startswith((b"OpusHead\1\1", b"OpusHead\1\2")) or head[18:] != b"\0":
        raise Irregular
    last = None
    for number, page in enumerate(ogg.read_pages(content)):
        if page.number != number or (last and (page.stream != last.stream or last.flags & ogg.LAST)):
            raise Irregular
        last = page
    if not last or not last.flags & ogg.LAST or last.end != content.size:
        raise Irregular
    if last.number < 3 or last.position > MAX_HOURS * 3600 * _RATE:  # FFmpeg trims a lone page of audio differently
        raise Irregular
    decoder = new_decoder("opus", extradata=head, sample_rate=_RATE, layout="mono" if head[9] == 1 else "stereo")
    yield from decode_runs(decoder, _audio_packets(content, head, last.position))


def _audio_packets(content: Content, head: bytes, declared: int) -> Iterator[av.Packet | None]:
    """The packets of audio, with the encoder's padding marked on the last, and None to drain the decoder."""
    pages = _packets_by_page(content)
    if next(pages)[1] != [head] or [packet[:8] for packet in next(pages, (0, []))[1]] != [b"OpusTags"]:
        raise Irregular
    position = total = 0
    for page, packets in pages:
        joined = list(_join(packets[:-1] if page.flags & ogg.LAST else packets))
        samples = sum(map(_count_samples, joined))
        total += samples
        if total > declared + _RATE:
            raise Irregular
        yield from map(as_packet, joined)
        if page.flags & ogg.LAST:
            padding = position + samples + _count_samples(packets[-1]) - page.position
            if position <= 0 or not 0 <= padding < _count_samples(packets[-1]):
                raise Irregular
            mark = PacketSideData(packet_sidedata_type_from_literal("skip_samples"), 10)  # type: ignore[call-arg]
            mark.update(struct.pack("<4xI2x", padding))
            final = as_packet(packets[-1])
            final.set_sidedata(mark)
            yield from (final, None)
            return
        position = page.position
    raise Irregular


def _packets_by_page(content: Content) -> Iterator[tuple[ogg.Page, list[bytes]]]:
    """Each page on which a packet ends, with those packets."""
    begun = b""
    for page in ogg.read_pages(content):
        body = page.read_body(content)
        if body is None or bool(begun) != bool(page.flags & ogg.CONTINUED) or len(begun) > 1 << 20:
            raise Irregular
        body, start, end, packets = begun + body, 0, len(begun), []
        for size in page.lacing:
            end += size
            if size < 255:
                packets.append(body[start:end])
                start = end
        begun = body[start:]
        if not all(packets):
            raise Irregular
        if packets:
            yield page, packets


def _join(packets: list[bytes]) -> Iterator[bytes]:
    for first_byte, alike in groupby(packets, itemgetter(0)):
        # FFmpeg reads past a frame's end. CELT frames are coded to ignore what follows them; SILK frames need zeros.
        if first_byte < _FIRST_CELT or first_byte & 3:
            yield from alike
            continue
        frames, most = [packet[1:] for packet in alike], _MAX_PACKET_SAMPLES // _FRAME_SAMPLES[first_byte >> 3]
        if max(map(len, frames)) >= len(_CODED_SIZES):
            raise Irregular
        for at in range(0, len(frames), most):
            some = frames[at : at + most]
            sizes = [_CODED_SIZES[len(frame)] for frame in some[:-1]]
            yield b"".join([bytes([first_byte | 3, 128 | len(some)]), *sizes, *some])


def _count_samples(packet: bytes) -> int:
    return _FRAME_SAMPLES[packet[0] >> 3] * (1, 2, 2, int.from_bytes(packet[1:2]) & 63)[packet[0] & 3]
