//! TPC-H at scale 1 against the official answers. It needs an optimised build, and so sits behind `large-tests`.

use std::process::Command;

#[test]
fn all_answers_are_right_with_ample_and_with_scarce_memory() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for options in [&[][..], &["--memory-limit=64MiB", "--set=threads=2"], &["--set=preset=spark"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
        let output = command.arg("tpch").args(options).current_dir(&folder).output().unwrap();
        let (report, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{options:?}\n{report}{errors}");
        assert_eq!(report.lines().filter(|line| line.ends_with(" right")).count(), 22, "{report}");
    }
}
