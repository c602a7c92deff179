use unsigned_varint::{decode, encode};

/// The reports that have one term, kept as the gaps between their numbers. Most gaps take one byte.
#[derive(Default)]
pub struct Postings {
    gaps: Vec<u8>,
    last: u32,
    pub count: u32,
}

impl Postings {
    pub fn push(&mut self, number: u32) {
        self.gaps.extend(encode::u32(number - self.last, &mut encode::u32_buffer()));
        (self.last, self.count) = (number, self.count + 1);
    }

    pub fn latest_first(&self) -> impl Iterator<Item = u32> {
        self.gaps.split_inclusive(|byte| decode::is_last(*byte)).rev().scan(self.last, |next, gap| {
            let (gap, _) = decode::u32(gap).ok()?;
            Some(std::mem::replace(next, *next - gap))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_whatever_their_gaps() {
        let (numbers, mut postings) = ([0, 1, 128, 256, 20_000, 3_000_000, u32::MAX], Postings::default());
        numbers.into_iter().for_each(|number| postings.push(number));
        assert!(postings.latest_first().eq(numbers.into_iter().rev()));
    }
}
