//! One file's diff, as git writes it.

use roost_events::job::FilePatch;

pub struct Diff<'a> {
    header: Vec<&'a [u8]>,
    pub hunks: Vec<Hunk<'a>>,
}

pub struct Hunk<'a> {
    lines: Vec<&'a [u8]>,
}

/// An added or removed line.
pub struct Changed {
    pub is_added: bool,
    /// Where it is, or would be, in the new file and in the old.
    pub number: usize,
    pub old_number: usize,
    pub text: String,
}

impl<'a> Diff<'a> {
    pub fn of(file: &'a FilePatch) -> Self {
        let mut diff = Self { header: Vec::new(), hunks: Vec::new() };
        for line in file.diff.split_inclusive(|byte| *byte == b'\n') {
            if line.starts_with(b"@@") {
                diff.hunks.push(Hunk { lines: Vec::new() });
            }
            diff.hunks.last_mut().map_or(&mut diff.header, |hunk| &mut hunk.lines).push(line);
        }
        diff
    }

    pub fn creates_file(&self) -> bool {
        self.header.iter().any(|line| line.starts_with(b"new file"))
    }

    pub fn changes(&self) -> impl Iterator<Item = Changed> {
        self.hunks.iter().flat_map(Hunk::changes)
    }

    pub fn added_text(&self) -> String {
        self.changes().filter(|line| line.is_added).map(|line| line.text + "\n").collect()
    }

    /// The diff less one hunk. Git finds the others by their context.
    pub fn without(&self, left_out: usize) -> Vec<u8> {
        let kept =
            self.hunks.iter().enumerate().filter(|(index, _)| *index != left_out).map(|(_, hunk)| hunk.lines.concat());
        match kept.collect::<Vec<_>>().concat() {
            hunks if hunks.is_empty() => hunks,
            hunks => [self.header.concat(), hunks].concat(),
        }
    }
}

impl Hunk<'_> {
    pub fn changes(&self) -> impl Iterator<Item = Changed> {
        let heading = String::from_utf8_lossy(self.lines[0]);
        let start = |sign| heading.split_once(sign).and_then(|(_, rest)| rest.split([',', ' ']).next()?.parse().ok());
        let (mut next, mut old_next) = (start('+').unwrap_or(1_usize), start('-').unwrap_or(1_usize));
        self.lines[1..].iter().filter_map(move |line| {
            let (sign, text) = line.split_first()?;
            let (number, old_number) = (next, old_next);
            next += usize::from(matches!(sign, b' ' | b'+'));
            old_next += usize::from(matches!(sign, b' ' | b'-'));
            let text = String::from_utf8_lossy(text).trim_end().to_owned();
            matches!(sign, b'+' | b'-').then_some(Changed { is_added: *sign == b'+', number, old_number, text })
        })
    }
}
