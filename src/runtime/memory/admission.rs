//! Lets only so many queries run their stages at once that each is sure of the memory that it is likely to need.
//! Invariant: a query waits here before it has reserved anything, and one is always let in.

use std::cell::Cell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
use crate::runtime::monitor::Monitor;

/// How soon a query that waits notices that it was cancelled.
const PATIENCE: Duration = Duration::from_millis(20);
/// Queries that claim at most this share of the limit pass the queue, until they have as much again between them.
const SMALL_SHARE: usize = 8;

thread_local! {
    /// A query that this thread runs for another, as its registered stream, must not wait for that one.
    static PLACES_HELD: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Gate(Monitor<Room>);

#[derive(Default)]
struct Room {
    /// By the queries inside, and by those of them that passed the queue.
    claimed: usize,
    claimed_out_of_turn: usize,
    queue: VecDeque<u64>,
    arrivals: u64,
}

/// A query's place among those that run. Dropping it lets the next one in.
pub struct Admission {
    gate: Arc<Gate>,
    claim: usize,
    out_of_turn: bool,
    /// It is counted on the thread that took it.
    _this_thread: PhantomData<*const ()>,
}

impl Room {
    fn has_turn(&self, arrival: u64, claim: usize, limit: usize) -> bool {
        let claimed = self.claimed - self.claimed_out_of_turn;
        self.queue.front() == Some(&arrival) && (claimed == 0 || claimed + claim <= limit)
    }

    fn lets_pass(&self, claim: usize, limit: usize) -> bool {
        PLACES_HELD.get() > 0 || (claim <= limit / SMALL_SHARE && self.claimed_out_of_turn < limit / SMALL_SHARE)
    }
}

impl Gate {
    /// The bytes that the running queries have claimed.
    pub fn claimed(&self) -> usize {
        self.0.lock().claimed
    }

    /// Waits, in order of arrival, until `claim` fits within `limit` beside the claims of those inside.
    pub fn enter(
        self: &Arc<Self>,
        claim: usize,
        limit: usize,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<Admission> {
        let mut room = self.0.lock();
        let arrival = room.arrivals;
        room.arrivals += 1;
        room.queue.push_back(arrival);
        let must_wait = |room: &mut Room| !room.has_turn(arrival, claim, limit) && !room.lets_pass(claim, limit);
        let mut outcome = Ok(());
        while outcome.is_ok() && must_wait(&mut room) {
            drop(room);
            outcome = check_cancelled();
            room = self.0.wait_while_for(PATIENCE, |room| outcome.is_ok() && must_wait(room));
        }
        let out_of_turn = !room.has_turn(arrival, claim, limit);
        room.queue.retain(|other| *other != arrival);
        self.0.notify_all();
        outcome?;
        room.claimed += claim;
        room.claimed_out_of_turn += if out_of_turn { claim } else { 0 };
        PLACES_HELD.set(PLACES_HELD.get() + 1);
        Ok(Admission { gate: Arc::clone(self), claim, out_of_turn, _this_thread: PhantomData })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        PLACES_HELD.set(PLACES_HELD.get() - 1);
        let mut room = self.gate.0.lock();
        room.claimed -= self.claim;
        room.claimed_out_of_turn -= if self.out_of_turn { self.claim } else { 0 };
        self.gate.0.notify_all();
    }
}
