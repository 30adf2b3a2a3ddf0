// The hash that picks a ticket.

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, entry) => {
  for (let bit = 0; bit < 8; bit++) entry = (entry >>> 1) ^ (entry & 1 ? 0xedb88320 : 0);
  return entry;
});
const utf8 = new TextEncoder();

function crc32(text: string, seed: number): number {
  let crc = ~seed;
  let index = 0;
  // ASCII is its own UTF-8, and the encoder is slow to call.
  for (; index < text.length && text.charCodeAt(index) < 0x80; index++) {
    crc = CRC_TABLE[(crc ^ text.charCodeAt(index)) & 0xff] ^ (crc >>> 8);
  }
  if (index < text.length) {
    for (const byte of utf8.encode(text.slice(index))) {
      crc = CRC_TABLE[(crc ^ byte) & 0xff] ^ (crc >>> 8);
    }
  }
  return ~crc;
}

export function saltedSeed(campaign: string, salt: string): number {
  return crc32(`${campaign}\0${salt}\0`, 0);
}

export function hash(seed: number, text: string): number {
  let x = (crc32(text, seed) + seed) | 0;
  x = Math.imul(x ^ (x >>> 16), 0x7feb352d);
  x = Math.imul(x ^ (x >>> 15), 0x846ca68b);
  return (x ^ (x >>> 16)) >>> 0;
}
