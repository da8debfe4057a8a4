//! The last path that the memory host resolved. The next one mostly begins with the same dozen names.

pub(super) struct LastWalk<P> {
    path: Vec<u8>,
    /// The offset of each slash, up to the first that is followed by a dot or another slash.
    slashes: Vec<usize>,
    /// What the path led to before each slash, and after its last name.
    places: Vec<P>,
}

impl<P> Default for LastWalk<P> {
    fn default() -> LastWalk<P> {
        LastWalk { path: Vec::new(), slashes: Vec::new(), places: Vec::new() }
    }
}

impl<P: Copy + PartialEq> LastWalk<P> {
    /// The places on the way to the last slash that `path` shares with it, and that slash's offset.
    pub fn shared(&self, start: P, path: &str) -> Option<(&[P], usize)> {
        let common = self.common_length(path.as_bytes());
        let count = self.slashes.partition_point(|slash| *slash < common).min(self.places.len());
        (count > 0 && self.places[0] == start).then(|| (&self.places[..count], self.slashes[count - 1]))
    }

    /// `places` must have come about without following a link.
    pub fn remember(&mut self, path: &str, places: &[P]) {
        let path = path.as_bytes();
        self.forget();
        if path.first() != Some(&b'/') {
            return;
        }
        let common = self.common_length(path);
        self.slashes.truncate(self.slashes.partition_point(|slash| *slash + 1 < common));
        let resume = self.slashes.last().map_or(0, |slash| slash + 1);
        self.path.truncate(common);
        self.path.extend(&path[common..]);
        for offset in (resume..path.len()).filter(|offset| path[*offset] == b'/') {
            // Such a path's names and places do not pair up.
            if matches!(path.get(offset + 1), Some(b'/' | b'.')) {
                return;
            }
            self.slashes.push(offset);
        }
        self.places.extend(places);
    }

    pub fn forget(&mut self) {
        self.places.clear();
    }

    /// Forgets the first place that passes the test, and all beyond it.
    pub fn forget_from(&mut self, is_gone: impl Fn(&P) -> bool) {
        self.places.truncate(self.places.iter().position(is_gone).unwrap_or(usize::MAX));
    }

    fn common_length(&self, path: &[u8]) -> usize {
        let words = path.as_chunks::<8>().0.iter().zip(self.path.as_chunks::<8>().0);
        let equal = 8 * words.take_while(|(a, b)| a == b).count();
        equal + path[equal..].iter().zip(&self.path[equal..]).take_while(|(a, b)| a == b).count()
    }
}
