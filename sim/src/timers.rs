//! The timers of the [executor](crate::executor). Those that are due together go off in the order in which they were set.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::task::Waker;

use slab::Slab;

#[derive(Default)]
pub(crate) struct Timers {
    /// With the millisecond at which each is due. A cancelled one stays until it is the first, or most are cancelled.
    queue: BinaryHeap<Reverse<(u64, Key)>>,
    /// With each one's number.
    wakers: Slab<(u64, Waker)>,
    ever_set: u64,
}

/// Names a timer. Its slot goes to another once it has gone off or been cancelled, but its number never does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    number: u64,
    slot: usize,
}

impl Key {
    fn is_in(self, wakers: &Slab<(u64, Waker)>) -> bool {
        wakers.get(self.slot).is_some_and(|(number, _)| *number == self.number)
    }
}

impl Timers {
    pub fn set(&mut self, due: u64, waker: Waker) -> Key {
        if self.queue.len() > 2 * self.wakers.len() + 32 {
            self.queue.retain(|Reverse((_, key))| key.is_in(&self.wakers));
        }
        self.ever_set += 1;
        let key = Key { number: self.ever_set, slot: self.wakers.insert((self.ever_set, waker)) };
        self.queue.push(Reverse((due, key)));
        key
    }

    /// None if it has gone off or been cancelled.
    pub fn waker(&mut self, key: Key) -> Option<&mut Waker> {
        key.is_in(&self.wakers).then(|| &mut self.wakers[key.slot].1)
    }

    /// Cancels it, if it is still set.
    pub fn take(&mut self, key: Key) -> Option<Waker> {
        key.is_in(&self.wakers).then(|| self.wakers.remove(key.slot).1)
    }

    /// Wakes all that are due at the earliest moment, and returns that.
    pub fn wake_earliest(&mut self) -> Option<u64> {
        let mut moment = None;
        while let Some(&Reverse((due, key))) = self.queue.peek()
            && moment.is_none_or(|moment| moment == due)
        {
            self.queue.pop();
            if let Some(waker) = self.take(key) {
                waker.wake();
                moment = Some(due);
            }
        }
        moment
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_timer_neither_moves_the_clock_nor_touches_the_next_in_its_slot() {
        let mut timers = Timers::default();
        let early = timers.set(1, Waker::noop().clone());
        assert!(timers.take(early).is_some());
        let late = timers.set(2, Waker::noop().clone());
        assert_eq!(early.slot, late.slot);
        assert!(timers.take(early).is_none());
        assert_eq!([timers.wake_earliest(), timers.wake_earliest()], [Some(2), None]);
    }

    #[test]
    fn cancelled_timers_do_not_pile_up() {
        let mut timers = Timers::default();
        timers.set(5000, Waker::noop().clone());
        for due in 0..1000 {
            let key = timers.set(due, Waker::noop().clone());
            timers.take(key);
        }
        assert!(timers.queue.len() < 40);
        assert_eq!(timers.wake_earliest(), Some(5000));
    }
}
