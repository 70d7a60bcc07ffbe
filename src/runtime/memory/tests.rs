//! Tests of the budget, eviction and the arenas.

use parking_lot::Mutex;

use super::ranges::RangeSet;
use super::*;
use crate::error::ErrorKind;
use crate::runtime::Context;
use crate::settings::Settings;

const MIB: usize = 1 << 20;

fn memory(limit: usize) -> Memory {
    Memory::new(Arc::new(MemoryPool::new(limit, 1)), Counters::default(), None, None)
}

#[derive(Default)]
struct Pieces(Mutex<Vec<Reservation>>);

impl Evictable for Pieces {
    fn evictable_bytes(&self) -> usize {
        self.0.lock().iter().map(Reservation::bytes).sum()
    }

    fn evict(&self) -> Result<bool> {
        let piece = self.0.lock().pop();
        // Writing takes a while, during which the bytes are neither free nor evictable.
        std::thread::yield_now();
        Ok(piece.is_some())
    }
}

fn holder(memory: &Memory, mebibytes: usize) -> Arc<Pieces> {
    let pieces = Arc::new(Pieces(Mutex::new((0..mebibytes).map(|_| memory.reserve("blocks", MIB).unwrap()).collect())));
    memory.register(Arc::downgrade(&pieces) as Weak<dyn Evictable>);
    pieces
}

#[test]
fn a_refusal_names_the_limit_the_holders_and_the_remedy() {
    let memory = memory(10 * MIB);
    let mut table = memory.reserve("hash table", 6 * MIB).unwrap();
    let error = memory.allocate::<u8>("sort", 5 * MIB).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    for part in ["sort needs 5.0 MiB", "memory_limit of 10.0 MiB", "hash table 6.0 MiB", "raise memory_limit"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert!(table.resize(11 * MIB).is_err() && memory.allocate::<u64>("huge", usize::MAX / 4).is_err());
    assert_eq!((table.bytes(), memory.used()), (6 * MIB, 6 * MIB));
    drop(table);
    assert_eq!((memory.used(), memory.peak()), (0, 6 * MIB));
}

#[test]
fn the_largest_holder_is_evicted_first() {
    let memory = memory(10 * MIB);
    let (small, large) = (holder(&memory, 2), holder(&memory, 7));
    let _table = memory.reserve("hash table", 4 * MIB).unwrap();
    assert_eq!((small.evictable_bytes(), large.evictable_bytes()), (2 * MIB, 4 * MIB));
    assert_eq!((memory.pinned(), memory.0.counters.get(Counter::Evictions)), (4 * MIB, 3));
}

#[test]
fn threads_that_evict_at_once_all_get_their_share() {
    let context = Context::for_test_with(Settings { threads: 4, memory_limit: 4 * MIB, ..Settings::default() });
    let pieces = holder(&context.memory, 0);
    let fill = |()| {
        let piece = context.memory.reserve("blocks", MIB)?;
        pieces.0.lock().push(piece);
        Ok(())
    };
    context.map("fill", vec![(); 2000], fill).unwrap();
    assert!(context.counters.get(Counter::Evictions) >= 1996 && context.memory.peak() <= 4 * MIB);
}

#[test]
fn buffers_never_overlap_and_resident_memory_keeps_to_the_limit() {
    let (memory, mut random) = (memory(16 * MIB), fastrand::Rng::with_seed(1));
    let mut held: Vec<(u8, PoolBuffer<u8>)> = Vec::new();
    for round in 0..1500 {
        let (most, mark) = (1 << random.usize(4..22), (round % 255 + 1) as u8);
        let len = random.usize(0..most);
        while memory.used() + len > 15 * MIB {
            let (mark, buffer) = held.swap_remove(random.usize(..held.len()));
            assert!(*buffer == vec![mark; buffer.len()]);
        }
        let mut buffer = memory.allocate_zeroed::<u8>("test", len).unwrap();
        assert!(*buffer == vec![0; len] && buffer.as_ptr().cast::<u128>().is_aligned());
        buffer.fill(mark);
        buffer.truncate(random.usize(len / 2..=2 * len));
        held.push((mark, buffer));
        assert!(memory.used() + memory.0.pool.warm_bytes() <= 20 * MIB);
    }
    drop(held);
    assert_eq!(memory.used(), 0);
}

#[test]
fn shared_bytes_hold_their_reservation() {
    let memory = memory(MIB);
    let mut buffer = memory.allocate::<u32>("test", 1 << 16).unwrap();
    buffer[1] = u32::MAX;
    let slice = buffer.into_bytes().slice(4..8);
    assert_eq!((&slice[..], memory.used()), (&[255; 4][..], 1 << 18));
    drop(slice);
    assert_eq!(memory.used(), 0);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn freed_memory_is_reused_across_sizes_and_given_back_when_idle() {
    let memory = memory(64 * MIB);
    drop((0..128).map(|_| memory.allocate::<u8>("small", MIB / 16).unwrap()).collect::<Vec<_>>());
    let fresh = memory.0.counters.get(Counter::BufferBytesFresh);
    memory.allocate::<u8>("large", 8 * MIB).unwrap().fill(1);
    assert_eq!(memory.0.counters.get(Counter::BufferBytesFresh), fresh);
    let _janitor = Janitor::start(&memory.0.pool).unwrap();
    while memory.0.pool.warm_bytes() > 0 {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(*memory.allocate::<u8>("large", 8 * MIB).unwrap() == vec![0; 8 * MIB]);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_worker_gets_back_what_it_freed_and_no_other_does() {
    let memory = memory(64 * MIB);
    let address_on = |worker| {
        let work = || {
            crate::runtime::this_thread::become_worker(worker, 0);
            let mut buffer = memory.allocate_zeroed::<u8>("test", MIB).unwrap();
            assert!(*buffer == vec![0; MIB]);
            buffer.fill(1);
            buffer.as_ptr().addr()
        };
        std::thread::scope(|scope| scope.spawn(work).join().unwrap())
    };
    let [first, second] = [0, 1].map(address_on);
    assert!(first != second && [1, 0].map(address_on) == [second, first]);
    assert_eq!(memory.0.pool.warm_bytes(), 2 * MIB);
    memory.0.pool.arenas[0].cool(usize::MAX);
    assert_eq!(memory.0.pool.warm_bytes(), 0);
}

#[test]
fn ranges_merge_split_and_fit_lowest_first() {
    let mut set = RangeSet::default();
    [0..4, 10..20, 30..100, 20..25].into_iter().for_each(|range| set.insert(range));
    assert_eq!([3, 5, 16, 71].map(|len| set.first_fit(len)), [Some(0..4), Some(10..25), Some(30..100), None]);
    let mut pieces = Vec::new();
    set.remove(2..40, |piece| pieces.push(piece));
    assert_eq!((pieces, set.total(), set.last()), (vec![30..40, 10..25, 2..4], 62, Some(40..100)));
}

#[test]
fn a_task_reuses_a_little_of_what_it_freed_and_leaves_none_reserved() {
    let memory = memory(256 * MIB);
    let kept = keeping_spares(2, || {
        drop(memory.reserve("pages", MIB).unwrap());
        let page = memory.reserve("pages", MIB + 1).unwrap();
        assert_eq!((memory.used(), memory.peak()), (MIB + 1, MIB + 1));
        drop(memory.reserve("pages", 3 * MIB).unwrap());
        drop(page);
        assert_eq!(memory.used(), MIB + 1);
        assert!(memory.reserve("pages", 300 * MIB).is_err());
        assert_eq!(memory.used(), 0);
        drop(memory.reserve("pages", MIB).unwrap());
        memory.reserve("pages", 100).unwrap()
    });
    assert_eq!(memory.used(), 100);
    drop(kept);
    assert_eq!((memory.used(), memory.held()), (0, 0));
}
