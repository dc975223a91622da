//! What the user should know of how a table was read.

#[derive(Default)]
pub(super) struct Notes(pub Vec<String>);

impl Notes {
    pub fn add(&mut self, note: String) {
        self.0.push(note);
    }

    pub fn lines(&mut self, Lines { first, count }: Lines, what: &str) {
        match count {
            0 => {}
            1 => self.add(format!("line {first}: {what}")),
            _ => self.add(format!("line {first} and {} more: {what}", count - 1)),
        }
    }
}

/// Lines of one sort, for a note: the first, and how many.
#[derive(Clone, Copy, Default)]
pub(super) struct Lines {
    pub first: u64,
    pub count: usize,
}

impl Lines {
    pub fn add(&mut self, line: u64) {
        self.first = if self.count == 0 { line } else { self.first };
        self.count += 1;
    }
}

impl FromIterator<u64> for Lines {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut lines = Self::default();
        numbers.into_iter().for_each(|line| lines.add(line));
        lines
    }
}
