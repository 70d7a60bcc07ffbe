//! What an engine does to the process around it. Each test has a process to itself.

use std::process::Command;
use std::time::Duration;

use evenkeel::{Engine, ErrorKind};

use crate::{ENDLESS, engine, lines, wait_until};

/// Runs the calling test again in a new process, where it does `check`.
fn alone(check: impl FnOnce()) {
    const MARK: &str = "EVENKEEL_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return check();
    }
    let (program, test) = (std::env::current_exe().unwrap(), std::thread::current());
    let output = Command::new(program).args(["--exact", test.name().unwrap()]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed") && output.stderr.is_empty(), "{text}");
}

/// A line of the status of each of the engines' threads.
fn of_threads(field: &str) -> Vec<String> {
    let statuses = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let statuses = statuses.filter_map(|task| std::fs::read_to_string(task.path().join("status")).ok());
    statuses.filter(|status| status.starts_with("Name:\tevenkeel")).map(|status| line_of(&status, field)).collect()
}

fn line_of(status: &str, field: &str) -> String {
    status.lines().find(|line| line.starts_with(field)).unwrap_or_default().to_owned()
}

fn own_status(field: &str) -> String {
    line_of(&std::fs::read_to_string("/proc/thread-self/status").unwrap(), field)
}

fn files_open_in(folder: &std::path::Path) -> usize {
    let links = std::fs::read_dir("/proc/self/fd").unwrap().flatten().filter_map(|it| it.path().read_link().ok());
    links.filter(|target| target.starts_with(folder)).count()
}

#[test]
fn dropping_frees_threads_and_files() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        let (other, cores) = (engine(), own_status("Cpus_allowed_list"));
        let engine = Engine::with_settings([("force_spill", "true"), ("temp_dir", folder.to_str().unwrap())]).unwrap();
        let mut half_read =
            engine.sql(&format!("select * from {ENDLESS}, (from range(9000) order by -range)")).unwrap();
        engine.sql("create temp table t as from range(9000)").unwrap();
        half_read.next().unwrap().unwrap();
        assert!(files_open_in(&folder) > 0);
        drop((engine, half_read));
        assert_eq!((files_open_in(&folder), own_status("Cpus_allowed_list")), (0, cores));
        assert_eq!(lines(other.sql("select sum(range) from range(100000)")), ["4999950000"]);
        drop(other);
        wait_until(|| of_threads("Name").is_empty());
    });
}

#[test]
fn an_idle_engine_never_wakes() {
    alone(|| {
        let engine = engine();
        assert_eq!(lines(engine.sql("select count(distinct range * 7919) from range(100000)")), ["100000"]);
        let switches = || [of_threads("voluntary_ctxt"), of_threads("nonvoluntary_ctxt"), of_threads("State")];
        wait_until(|| {
            let before = switches();
            // Longer than any of the engine's own timers.
            std::thread::sleep(Duration::from_secs(2));
            before == switches() && before[2].len() == 3 && before[2].iter().all(|state| state.contains("sleeping"))
        });
    });
}

#[test]
fn a_forked_child_gets_an_error_and_can_start_its_own_engine() {
    alone(|| {
        let engine = engine();
        let (prepared, mut half_read) =
            (engine.prepare("select 1").unwrap(), engine.sql(&format!("from {ENDLESS}")).unwrap());
        half_read.next().unwrap().unwrap();
        wait_until(|| of_threads("State").iter().filter(|state| state.contains("sleeping")).count() == 3);
        // SAFETY: the other threads are asleep and hold no lock, and the child never returns to the test harness.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: this only asks for a signal, which ends a child that hangs.
            unsafe { libc::alarm(crate::PATIENCE.as_secs() as u32) };
            let outcomes = [
                engine.sql("select 1").err(),
                prepared.run().err(),
                engine.session().set("simd", "off").err(),
                half_read.next().and_then(Result::err),
            ];
            drop((engine, prepared, half_read));
            let own = crate::try_lines(crate::engine().sql("select sum(range) from range(100000)"));
            let is_right = outcomes.map(|it| Some(it?.kind())) == [Some(ErrorKind::Forked); 4]
                && own.is_ok_and(|it| it == ["4999950000"]);
            // SAFETY: it ends the child at once.
            unsafe { libc::_exit(i32::from(!is_right)) };
        }
        let mut status = -1;
        // SAFETY: `status` is a valid place for the result.
        assert_eq!((unsafe { libc::waitpid(child, &raw mut status, 0) }, status), (child, 0));
        assert!(half_read.next().unwrap().is_ok());
    });
}
