//! The way along the last path that the memory host resolved. The next one mostly begins with the same dozen names.

pub(super) struct Trail<P> {
    path: Vec<u8>,
    /// The start, and each place that a name led to.
    places: Vec<P>,
    /// For each of the first places, the length of the part of `path` that leads there by plain names alone.
    ends: Vec<usize>,
}

impl<P> Default for Trail<P> {
    fn default() -> Trail<P> {
        Trail { path: Vec::new(), places: Vec::new(), ends: Vec::new() }
    }
}

impl<P: Copy + PartialEq> Trail<P> {
    /// Goes back to the last place that is on the way to `path` too, and returns how much of `path` leads there.
    pub fn resume(&mut self, start: P, path: &str) -> usize {
        let (path, common) = (path.as_bytes(), self.common_length(path.as_bytes()));
        let is_shared =
            |end: &usize| *end < common || (*end == common && path.get(common).is_none_or(|it| *it == b'/'));
        self.keep(if self.places.first() == Some(&start) { self.ends.partition_point(is_shared) } else { 0 });
        if self.places.is_empty() {
            self.push(start, Some(0));
        }
        self.path.truncate(common);
        self.path.extend_from_slice(&path[common..]);
        self.ends[self.ends.len() - 1]
    }

    pub fn here(&self) -> P {
        self.places[self.places.len() - 1]
    }

    /// How many names lie between the start and here.
    pub fn depth(&self) -> usize {
        self.places.len() - 1
    }

    /// With an `end`, a later walk may resume here.
    pub fn push(&mut self, place: P, end: Option<usize>) {
        self.ends.extend(end.filter(|_| self.ends.len() == self.places.len()));
        self.places.push(place);
    }

    /// Goes back until only this many places are left.
    pub fn keep(&mut self, count: usize) {
        self.places.truncate(count);
        self.ends.truncate(count);
    }

    /// Forgets the first place that passes the test, and all beyond it.
    pub fn forget_from(&mut self, is_gone: impl Fn(&P) -> bool) {
        self.keep(self.places.iter().position(is_gone).unwrap_or(usize::MAX));
    }

    fn common_length(&self, path: &[u8]) -> usize {
        let words = path.as_chunks::<16>().0.iter().zip(self.path.as_chunks::<16>().0);
        let equal = 16 * words.take_while(|(a, b)| a == b).count();
        equal + path[equal..].iter().zip(&self.path[equal..]).take_while(|(a, b)| a == b).count()
    }
}
