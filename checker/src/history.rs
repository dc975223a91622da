//! The accesses to one buffer that a later access could conflict with.

use crate::{Action, Site, order::Moment};

/// An access to one 4-byte word.
#[derive(Clone, Copy)]
pub(crate) struct Visit {
    pub moment: Moment,
    pub action: Action,
    pub site: Site,
    /// A bit for each byte of the word that it touched, and that has not been overwritten since.
    pub bytes: u8,
}

/// One more than an index into [`History::log`], or 0 at the end of a list.
type Link = u32;

const WRITES: usize = 0;
const ATOMICS: usize = 1;
const READS: usize = 2;

/// For each byte: its last plain write, and every atomic and read since.
#[derive(Default)]
pub(crate) struct History {
    /// The three lists of each word.
    words: Vec<[Link; 3]>,
    log: Vec<(Visit, Link)>,
    touched: Vec<usize>,
}

impl History {
    /// Forgets everything, in time proportional to the words that were touched.
    pub fn clear(&mut self) {
        for &word in &self.touched {
            self.words[word] = [0; 3];
        }
        self.touched.clear();
        self.log.clear();
    }

    /// Records `visit`, and passes `conflict` each earlier one that must be ordered before it.
    #[inline(always)]
    pub fn record(&mut self, word: usize, visit: Visit, conflict: &mut dyn FnMut(Visit)) {
        if word >= self.words.len() {
            self.words.resize((word + 1).next_multiple_of(256), [0; 3]);
        }
        let mut heads = self.words[word];
        if heads[WRITES] | heads[ATOMICS] | heads[READS] == 0 {
            self.touched.push(word);
        }
        let own = match visit.action {
            Action::Write => WRITES,
            Action::AtomicAdd | Action::Atomic => ATOMICS,
            Action::Read | Action::CachedRead => READS,
        };
        for (list, head) in heads.iter_mut().enumerate() {
            if *head != 0 && (list != own || own == WRITES) {
                self.scan(head, visit, conflict);
            }
        }
        self.log.push((visit, heads[own]));
        heads[own] = Link::try_from(self.log.len()).expect("under 2^32 accesses to one buffer");
        self.words[word] = heads;
    }

    /// Reports the visits of a list that overlap `visit`, and drops those that it overwrites.
    fn scan(&mut self, head: &mut Link, visit: Visit, conflict: &mut dyn FnMut(Visit)) {
        let (mut previous, mut link) = (0, *head);
        while link != 0 {
            let (earlier, next) = &mut self.log[link as usize - 1];
            if earlier.bytes & visit.bytes != 0 {
                conflict(*earlier);
            }
            if visit.action == Action::Write {
                earlier.bytes &= !visit.bytes;
            }
            let next = *next;
            match (earlier.bytes, previous) {
                (0, 0) => *head = next,
                (0, _) => self.log[previous as usize - 1].1 = next,
                _ => previous = link,
            }
            link = next;
        }
    }
}
