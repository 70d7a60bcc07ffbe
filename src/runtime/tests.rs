//! Tests of scheduling, on real threads. They wait for conditions, never for a time.

use std::ops::Range;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::*;
use crate::error::{ErrorKind, error};

struct Steps<F>(Option<usize>, F);

impl<F: FnMut() -> Result<Step> + Send> Task for Steps<F> {
    fn step(&mut self) -> Result<Step> {
        (self.1)()
    }

    fn node(&self) -> Option<usize> {
        self.0
    }
}

fn task(step: impl FnMut() -> Result<Step> + Send + 'static) -> Box<dyn Task> {
    Box::new(Steps(None, step))
}

fn endless() -> Box<dyn Task> {
    task(|| Ok(Step::More))
}

fn parked_for_good() -> Box<dyn Task> {
    let signal = Arc::new(Signal::default());
    task(move || Ok(Step::Wait(signal.ticket())))
}

fn threads(threads: usize) -> Settings {
    Settings { threads, ..Settings::default() }
}

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::yield_now();
    }
}

#[test]
fn map_borrows_keeps_order_and_records_only_the_outer_stage() {
    let context = Context::for_test();
    let offsets = [10, 20];
    let sum = |n: usize| Ok(context.map("inner", vec![0, 1], |i| Ok(n + offsets[i]))?.iter().sum::<usize>());
    let sums = context.map("outer", (0..50).collect(), sum).unwrap();
    assert_eq!(sums, (0..50).map(|n| 2 * n + 30).collect::<Vec<_>>());
    let stages = context.stages();
    assert_eq!((stages.len(), stages[0].tasks.len()), (1, 50));
    assert!(stages[0].tasks.iter().all(|task| task.worker < 2 && task.start <= task.end));
}

#[test]
fn every_worker_runs_even_on_fewer_cores() {
    let context = Context::for_test_with(Settings { simd: false, ..threads(9) });
    let (barrier, visits) = (Barrier::new(9), PerWorker::new(&context));
    let visit = |()| {
        barrier.wait();
        visits.with(|| 0, |count| *count += 1);
        Ok(simd_enabled())
    };
    assert_eq!(context.map("meet", vec![(); 9], visit).unwrap(), [false; 9]);
    assert_eq!(visits.take_all(), [1; 9]);
    assert_eq!(context.map("alone", vec![()], |()| Ok(simd_enabled())).unwrap(), [false]);
    assert!(simd_enabled());
}

#[test]
fn an_error_or_a_panic_fails_only_its_own_job() {
    let context = Context::for_test_with(threads(3));
    let failing = vec![endless(), parked_for_good(), task(|| Err(error!(Value, "bad row")))];
    assert_eq!(context.launch("fail", failing).wait().unwrap_err().to_string(), "bad row");
    let error = context.launch("panic", vec![endless(), task(|| panic!("broken"))]).wait().unwrap_err();
    assert!(error.kind() == ErrorKind::Internal && error.to_string().contains("broken"));
    assert_eq!(
        context.map("panic", vec![()], |()| -> Result<()> { panic!("here") }).unwrap_err().kind(),
        ErrorKind::Internal
    );
    assert_eq!(context.map("after", vec![1, 2, 3], Ok).unwrap(), [1, 2, 3]);
    context.launch("empty", Vec::new()).wait().unwrap();
}

#[test]
fn stopping_drops_running_parked_and_queued_tasks() {
    let context = Context::for_test_with(threads(1));
    let holder = |mut inner: Box<dyn Task>| {
        let reservation = context.memory.reserve("test", 100).unwrap();
        task(move || inner.step().inspect(|_| assert_eq!(reservation.bytes(), 100)))
    };
    let job = context.launch("stop", [parked_for_good(), endless(), endless()].map(holder).into());
    let done = Arc::new(Signal::default());
    let ticket = done.ticket();
    job.on_done(done);
    assert!(!job.is_done());
    job.stop();
    ticket.block();
    assert!(job.is_done() && job.wait().is_ok());
    assert_eq!(context.memory.used(), 0);
}

#[test]
fn cancelling_fails_running_and_later_stages() {
    let context = Context::for_test();
    let job = context.launch("before", vec![parked_for_good(), endless()]);
    context.cancel();
    let later = context.launch("after", vec![endless()]);
    for outcome in [job.wait(), later.wait(), context.map("here", vec![()], Ok).map(drop)] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

#[test]
fn a_cancellation_keeps_its_kind_whoever_rewords_it() {
    let context = Context::for_test();
    let reworded = context.attend(|| {
        context.cancel();
        check_cancelled().map_err(|cause| error!(Format, "cannot read a file: {cause}"))
    });
    assert_eq!(reworded.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn no_wake_up_is_lost() {
    let (context, signal) = (Context::for_test_with(threads(3)), Arc::new(Signal::default()));
    let turn = Arc::new(AtomicUsize::new(0));
    let player = |seat: usize| {
        let (signal, turn, mut rounds) = (Arc::clone(&signal), Arc::clone(&turn), 0);
        task(move || {
            let ticket = signal.ticket();
            if turn.load(SeqCst) % 5 != seat {
                return Ok(Step::Wait(ticket));
            }
            turn.fetch_add(1, SeqCst);
            signal.notify();
            rounds += 1;
            Ok(if rounds == 200 { Step::Done } else { Step::More })
        })
    };
    context.launch("ring", (0..5).map(player).collect()).wait().unwrap();
    assert_eq!(turn.load(SeqCst), 1000);
}

#[test]
fn parked_tasks_resume_in_their_original_order() {
    let (context, signal) = (Context::for_test_with(threads(1)), Arc::new(Signal::default()));
    let log = Arc::new(Mutex::new(Vec::new()));
    let waits_once = |number: usize| {
        let (mut ticket, log) = (Some(signal.ticket()), Arc::clone(&log));
        task(move || {
            log.lock().push(number);
            Ok(ticket.take().map_or(Step::Done, Step::Wait))
        })
    };
    let job = context.launch("order", (0..4).map(waits_once).collect());
    wait_until(|| log.lock().len() == 4);
    // One worker runs this only after it has parked the last of those.
    context.map("behind", vec![(); 2], Ok).unwrap();
    signal.notify();
    job.wait().unwrap();
    assert_eq!(*log.lock(), [0, 1, 2, 3, 0, 1, 2, 3]);
}

/// Adds up a range, but only once some task has been split.
struct Summing(Range<usize>, Arc<(AtomicBool, AtomicUsize)>);

impl Task for Summing {
    fn step(&mut self) -> Result<Step> {
        if self.1.0.load(SeqCst) {
            let Some(number) = self.0.next() else { return Ok(Step::Done) };
            self.1.1.fetch_add(number, SeqCst);
        }
        Ok(Step::More)
    }

    fn split(&mut self) -> Option<Box<dyn Task>> {
        let far_half = (self.0.len() > 1).then(|| self.0.start.midpoint(self.0.end)..self.0.end)?;
        self.0.end = far_half.start;
        self.1.0.store(true, SeqCst);
        Some(Box::new(Self(far_half, Arc::clone(&self.1))))
    }
}

#[test]
fn a_task_is_split_for_an_idle_worker_or_when_forced() {
    for settings in [threads(3), Settings { force_split: true, ..threads(1) }] {
        let (context, shared) = (Context::for_test_with(settings), Arc::default());
        context.launch("sum", vec![Box::new(Summing(0..1000, Arc::clone(&shared)))]).wait().unwrap();
        assert_eq!(shared.1.load(SeqCst), 499_500);
        assert_eq!(context.stages()[0].tasks.len() as u64, context.counters.get(Counter::TasksSplit) + 1);
    }
}

#[test]
fn a_short_statement_is_not_stuck_behind_a_long_one() {
    let runtime = Runtime::new(&threads(1), Topology::detect()).unwrap();
    let [long, short] = [(); 2].map(|()| runtime.context(Arc::new(threads(1))));
    let started = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&started);
    let first = task(move || {
        flag.store(true, SeqCst);
        Ok(Step::More)
    });
    let job = long.launch("long", vec![first, endless()]);
    wait_until(|| started.load(SeqCst));
    assert_eq!(short.map("short", vec![1, 2], Ok).unwrap(), [1, 2]);
    assert!(!job.is_done() && long.counters.get(Counter::TasksPreempted) > 0);
}

#[test]
fn workers_keep_to_their_own_node_while_it_has_work() {
    let settings = Settings { pin_workers: false, ..threads(4) };
    let runtime = Runtime::new(&settings, Topology::new((0..4).map(|core| vec![core]).collect())).unwrap();
    let run = |nodes: Vec<usize>| {
        let context = runtime.context(Arc::new(settings.clone()));
        // The barrier makes each worker take the same number of tasks.
        let barrier = Arc::new(Barrier::new(4));
        let on_node = |node| {
            let (barrier, memory) = (Arc::clone(&barrier), context.memory.clone());
            Box::new(Steps(Some(node), move || {
                assert_eq!(memory.allocate::<u8>("test", 1 << 16)?.node(), current_node());
                barrier.wait();
                Ok(Step::Done)
            })) as Box<dyn Task>
        };
        context.launch("nodes", nodes.into_iter().map(on_node).collect()).wait().unwrap();
        [Counter::TasksOnOwnNode, Counter::TasksOnOtherNode].map(|counter| context.counters.get(counter))
    };
    assert_eq!(run((0..40).map(|task| task / 10).collect()), [40, 0]);
    assert_eq!(run(vec![2; 40]), [10, 30]);
}

#[test]
fn new_settings_reach_later_statements_only() {
    let mut runtime = Runtime::new(&threads(1), Topology::detect()).unwrap();
    let earlier = runtime.context(Arc::new(threads(1)));
    let held = earlier.memory.reserve("test", 2 << 20).unwrap();
    let settings = Settings { memory_limit: 1 << 20, ..threads(3) };
    assert!(runtime.reconfigure(&settings).unwrap_err().to_string().contains("test 2.0 MiB"));
    drop(held);
    runtime.reconfigure(&settings).unwrap();
    let later = runtime.context(Arc::new(settings));
    assert_eq!((earlier.workers(), later.workers(), later.memory.limit()), (1, 3, 1 << 20));
    assert_eq!(earlier.map("still runs", vec![1, 2], Ok).unwrap(), [1, 2]);
}
