//! Random names and values of the sorts that objects hold.

use std::ops::Range;

const WORDS: &str = "account archive auction basket beacon booking bridge broker catalog channel checkout cipher \
    console courier credit delivery digest dispatch engine feed forecast fraud graph identity inbox index invoice \
    journal kiosk label market mirror monitor offer parcel partner portal pricing profile quote rating receipt refund \
    relay render review router schedule sensor signal stock survey ticket token tracker upload vault wallet worker";

pub(super) struct Text {
    random: fastrand::Rng,
    invents_words: bool,
}

impl Text {
    /// The same purpose and number give the same sequence.
    pub(super) fn seeded(purpose: &str, number: usize) -> Self {
        let purpose = purpose.bytes().fold(0_u64, |seed, byte| seed.rotate_left(7) ^ u64::from(byte));
        let seed = fastrand::Rng::with_seed(purpose).u64(..) ^ fastrand::Rng::with_seed(number as u64).u64(..);
        Self { random: fastrand::Rng::with_seed(seed), invents_words: false }
    }

    pub(super) fn inventing_words(self, invents_words: bool) -> Self {
        Self { invents_words, ..self }
    }

    pub(super) fn number(&mut self, range: Range<usize>) -> usize {
        // Not `usize`, whose sequence depends on the platform.
        self.random.u32(range.start as u32..range.end as u32) as usize
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.number(0..odds) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.number(0..choices.len())]
    }

    pub(super) fn several<T>(&mut self, count: Range<usize>, mut make: impl FnMut(&mut Self, usize) -> T) -> Vec<T> {
        (0..self.number(count)).map(|index| make(self, index)).collect()
    }

    pub(super) fn word(&mut self) -> String {
        if self.invents_words {
            return self.several(4..10, |text, _| text.random.lowercase()).into_iter().collect();
        }
        self.pick(&WORDS.split(' ').collect::<Vec<_>>()).into()
    }

    /// In the alphabet of generated names.
    pub(super) fn suffix(&mut self, length: usize) -> String {
        (0..length).map(|_| char::from(self.pick(b"bcdfghjklmnpqrstvwxz2456789"))).collect()
    }

    pub(super) fn hex(&mut self, length: usize) -> String {
        (0..length).map(|_| self.random.digit(16)).collect()
    }

    pub(super) fn uid(&mut self) -> String {
        [8, 4, 4, 4, 12].map(|length| self.hex(length)).join("-")
    }

    pub(super) fn bytes(&mut self, count: Range<usize>) -> Vec<u8> {
        self.several(count, |text, _| text.random.u8(..))
    }
}
