//! The values of consecutive wires, stored as a `g16_wire_run` has them.

use blstrs::Scalar;
use ff::Field;

/// What one stretch of a circuit allocates, in the order in which it does so.
#[derive(Default)]
pub struct Wires {
    pub inputs: Vec<Scalar>,
    pub count: usize,
    pub bits: Vec<u64>,
    pub positions: Vec<u32>,
    pub values: Vec<Scalar>,
    /// Every auxiliary is in `values`, which suits a circuit with few bits.
    pub dense: bool,
}

impl Wires {
    pub fn dense(capacity: usize) -> Self {
        Self { dense: true, values: Vec::with_capacity(capacity), ..Self::default() }
    }

    pub fn input(&mut self, value: Scalar) {
        self.inputs.push(value);
    }

    #[inline]
    pub fn value(&mut self, value: Scalar) -> Scalar {
        self.values.push(value);
        if self.dense {
            self.count += 1;
        } else {
            self.positions.push(self.count as u32);
            self.bits(0, 1);
        }
        value
    }

    pub fn all(&mut self, values: &[Scalar]) {
        for &value in values {
            self.value(value);
        }
    }

    /// An auxiliary, and an input that equals it.
    pub fn public(&mut self, value: Scalar) {
        self.value(value);
        self.input(value);
    }

    /// The lowest `count` bits of `word`, from 1 to 64, lowest first.
    #[inline]
    pub fn bits(&mut self, word: u64, count: u32) {
        let word = word & (u64::MAX >> (64 - count));
        let used = self.count as u32 % 64;
        self.count += count as usize;
        if self.dense {
            let scalars = [Scalar::ZERO, Scalar::ONE];
            self.values.extend((0..count).map(|bit| scalars[(word >> bit & 1) as usize]));
            return;
        }
        match self.bits.last_mut() {
            Some(last) if used > 0 => {
                *last |= word << used;
                if used + count > 64 {
                    self.bits.push(word >> (64 - used));
                }
            }
            _ => self.bits.push(word),
        }
    }

    /// The 255 bits of a field element. Returns its bytes.
    pub fn unpacked(&mut self, value: Scalar) -> [u8; 32] {
        let bytes = value.to_bytes_le();
        for (limb, count) in bytes.as_chunks().0.iter().zip([64, 64, 64, 63]) {
            self.bits(u64::from_le_bytes(*limb), count);
        }
        bytes
    }
}
