//! The wires of bellperson's SHA-256 gadget, 32 at a time.
//!
//! The gadget allocates nothing for a bit that it knows to be constant, so a word carries the mask
//! of its bits that are wires. Two facts about Filecoin's messages keep this simple. A word that
//! mixes wires with constants has only zero constants, so no operand of an XOR is a negated wire.
//! And a word of the state is wholly constant or wholly wires, the newest turning first.

use std::array;

use blstrs::Scalar;

use crate::wires::Wires;

/// FIPS 180-4: the first 32 fractional bits of the `degree`-th roots of the first primes.
const fn roots_of_primes<const N: usize>(degree: u32) -> [u32; N] {
    let (mut fractions, mut found, mut candidate) = ([0; N], 0, 2u128);
    while found < N {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            let (mut root, mut bit) = (0u128, 1 << 36);
            while bit > 0 {
                if (root | bit).pow(degree) <= candidate << (32 * degree) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[found] = root as u32;
            found += 1;
        }
        candidate += 1;
    }
    fractions
}

const INITIAL_STATE: [u32; 8] = roots_of_primes(2);
const ROUND_CONSTANTS: [u32; 64] = roots_of_primes(3);

#[derive(Clone, Copy)]
pub struct Word {
    value: u32,
    wired: u32,
}

impl Word {
    pub const fn constant(value: u32) -> Self {
        Self { value, wired: 0 }
    }

    pub const fn wired(value: u32) -> Self {
        Self { value, wired: u32::MAX }
    }

    fn rotated(self, by: u32) -> Self {
        Self { value: self.value.rotate_right(by), wired: self.wired.rotate_right(by) }
    }

    fn shifted(self, by: u32) -> Self {
        Self { value: self.value >> by, wired: self.wired >> by }
    }
}

/// Allocates the bits of a field element, and gives them as half a block.
pub fn unpack(wires: &mut Wires, value: Scalar) -> [Word; 8] {
    let bytes = wires.unpacked(value);
    let mut words = array::from_fn(|i| Word::wired(u32::from_be_bytes(bytes.as_chunks().0[i])));
    words[7].wired &= !0x80; // Bit 255 is padding.
    words
}

/// The digest, cut to 254 bits and allocated as one field element.
pub fn hash(wires: &mut Wires, mut message: Vec<Word>) -> Scalar {
    let length = 32 * message.len() as u32;
    message.push(Word::constant(1 << 31));
    message.resize((message.len() + 2).next_multiple_of(16) - 1, Word::constant(0));
    message.push(Word::constant(length));
    let mut state = INITIAL_STATE.map(Word::constant);
    for block in message.as_chunks().0 {
        state = compress(wires, state, block);
    }
    let mut bytes: [u8; 32] = array::from_fn(|i| state[i / 4].value.to_be_bytes()[i % 4]);
    bytes[31] &= 0x3f;
    wires.value(Scalar::from_bytes_le(&bytes).expect("254 bits are below the modulus"))
}

/// A node of the data tree.
pub fn hash_pair(wires: &mut Wires, left: Scalar, right: Scalar) -> Scalar {
    let message = [unpack(wires, left), unpack(wires, right)].concat();
    hash(wires, message)
}

/// Words that have been added up, and not yet allocated.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: u64,
    terms: u64,
    wired: bool,
}

impl Sum {
    #[inline]
    fn of(words: &[Word]) -> Self {
        words.iter().fold(Self::default(), |sum, &word| sum.plus(word))
    }

    #[inline]
    fn plus(self, word: Word) -> Self {
        Self {
            total: self.total + u64::from(word.value),
            terms: self.terms + 1,
            wired: self.wired || word.wired != 0,
        }
    }

    /// The carries are wires too, as many as so many terms could need.
    #[inline]
    fn allocate(self, wires: &mut Wires) -> Word {
        if !self.wired {
            return Word::constant(self.total as u32);
        }
        if self.terms > 1 {
            wires.bits(self.total, (self.terms * u64::from(u32::MAX)).ilog2() + 1);
        }
        Word::wired(self.total as u32)
    }
}

fn compress(wires: &mut Wires, state: [Word; 8], block: &[Word; 16]) -> [Word; 8] {
    let mut schedule: [Word; 64] = array::from_fn(|i| block[i % 16]);
    for i in 16..64 {
        let (early, late) = (schedule[i - 15], schedule[i - 2]);
        let early = xor3(wires, early.rotated(7), early.rotated(18), early.shifted(3));
        let late = xor3(wires, late.rotated(17), late.rotated(19), late.shifted(10));
        schedule[i] = Sum::of(&[schedule[i - 16], early, schedule[i - 7], late]).allocate(wires);
    }

    // A round's two sums are allocated when the next round first needs them.
    let [a, mut b, mut c, mut d, e, mut f, mut g, mut h] = state;
    let (mut next_a, mut next_e) = (Sum::of(&[a]), Sum::of(&[e]));
    for (constant, word) in ROUND_CONSTANTS.into_iter().zip(schedule) {
        let e = next_e.allocate(wires);
        let mixed_e = xor3(wires, e.rotated(6), e.rotated(11), e.rotated(25));
        let shared = Sum::of(&[h, mixed_e, choice(wires, e, f, g), Word::constant(constant), word]);
        let a = next_a.allocate(wires);
        let mixed_a = xor3(wires, a.rotated(2), a.rotated(13), a.rotated(22));
        next_a = shared.plus(mixed_a).plus(majority(wires, a, b, c));
        next_e = shared.plus(d);
        (b, c, d, f, g, h) = (a, b, c, e, f, g);
    }
    let ([b, c, d], [f, g, h]) =
        ([b, c, d].map(|w| Sum::of(&[w])), [f, g, h].map(|w| Sum::of(&[w])));
    let sums = [next_a, b, c, d, next_e, f, g, h];
    array::from_fn(|i| sums[i].plus(state[i]).allocate(wires))
}

#[inline]
fn xor3(wires: &mut Wires, x: Word, y: Word, z: Word) -> Word {
    let partial = xor(wires, x, y);
    xor(wires, partial, z)
}

/// Allocates where both operands are wires, a stretch of such bits at a time.
#[inline]
fn xor(wires: &mut Wires, x: Word, y: Word) -> Word {
    let value = x.value ^ y.value;
    let mut both = u64::from(x.wired & y.wired);
    while both != 0 {
        let start = both.trailing_zeros();
        wires.bits(u64::from(value >> start), (both >> start).trailing_ones());
        both &= both + (1 << start);
    }
    Word { value, wired: x.wired | y.wired }
}

/// With `g` constant the gadget is one AND, whose wire is the complement where `g` is 1. With `f`
/// constant too it allocates nothing.
#[inline]
fn choice(wires: &mut Wires, e: Word, f: Word, g: Word) -> Word {
    let value = (e.value & f.value) | (!e.value & g.value);
    if f.wired != 0 {
        wires.bits(u64::from(value ^ (g.value & !g.wired)), 32);
    }
    Word { value, wired: e.wired }
}

/// Constants act as in `choice`. With none, each bit of the result is followed by `b & c`.
#[inline]
fn majority(wires: &mut Wires, a: Word, b: Word, c: Word) -> Word {
    let value = (a.value & (b.value | c.value)) | (b.value & c.value);
    if c.wired != 0 {
        wires.bits(spread(value) | spread(b.value & c.value) << 1, 64);
    } else if b.wired != 0 {
        wires.bits(u64::from(value ^ c.value), 32);
    }
    Word { value, wired: a.wired }
}

/// Moves bit i to bit 2i.
#[inline]
fn spread(word: u32) -> u64 {
    [16, 8, 4, 2, 1]
        .into_iter()
        .fold(u64::from(word), |bits, by| (bits | bits << by) & (u64::MAX / ((1 << by) + 1)))
}
