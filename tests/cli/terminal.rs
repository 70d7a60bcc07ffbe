//! The shell, on a pseudo-terminal. Keys are sent only once the screen shows that they are awaited.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

/// The line editor turns on bracketed paste once it has taken over the terminal.
const READY: &str = "\x1b[?2004h";

pub struct Terminal {
    child: Child,
    keys: File,
    arriving: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

/// The two ends of a new pseudo-terminal, neither of which another test's child inherits.
fn pseudo_terminal(columns: u16) -> (File, File) {
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    let size = libc::winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let mut name = [0u8; 128];
    // SAFETY: the descriptor is new and checked, and both pointers are to memory of the size that is expected.
    let keys = unsafe {
        let keys = libc::posix_openpt(flags);
        assert!(keys >= 0 && libc::grantpt(keys) == 0 && libc::unlockpt(keys) == 0, "{}", io::Error::last_os_error());
        assert_eq!(libc::ptsname_r(keys, name.as_mut_ptr().cast(), name.len()), 0);
        assert_eq!(libc::ioctl(keys, libc::TIOCSWINSZ, &raw const size), 0);
        File::from_raw_fd(keys)
    };
    let name = std::ffi::CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap();
    (keys, File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(name).unwrap())
}

impl Terminal {
    /// Starts the shell in `home`, and waits for its prompt.
    pub fn open(home: &Path, columns: u16) -> Self {
        let (keys, screen) = pseudo_terminal(columns);
        let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
        command.args(["--set", "threads=2"]).current_dir(home).env_clear().env("HOME", home).env("TERM", "xterm");
        command.stdin(screen.try_clone().unwrap()).stdout(screen.try_clone().unwrap()).stderr(screen);
        // SAFETY: the child makes only two system calls, which give it the terminal as its own.
        unsafe {
            command.pre_exec(|| match libc::setsid() >= 0 && libc::ioctl(0, libc::TIOCSCTTY, 0) == 0 {
                true => Ok(()),
                false => Err(io::Error::last_os_error()),
            })
        };
        let (child, (sender, arriving), mut shown) = (command.spawn().unwrap(), channel(), keys.try_clone().unwrap());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = shown.read(&mut buffer) {
                sender.send(buffer[..read].to_vec()).ok();
            }
        });
        let mut terminal = Self { child, keys, arriving, unread: Vec::new() };
        terminal.wait_for(READY);
        terminal
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Returns all that is shown before `text`.
    #[track_caller]
    fn wait_for(&mut self, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            if let Some(at) = memchr::memmem::find(&self.unread, text.as_bytes()) {
                let before = String::from_utf8_lossy(&self.unread[..at]).replace("\r\n", "\n");
                self.unread.drain(..at + text.len());
                return before;
            }
            let more = self.arriving.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            assert!(more.is_ok(), "no {text:?} in {:?}", String::from_utf8_lossy(&self.unread));
            self.unread.extend(more.unwrap());
        }
    }

    /// Types an entry, and returns what is shown between it and the next prompt.
    #[track_caller]
    pub fn enter(&mut self, keys: &str) -> String {
        self.press(&format!("{keys}\r"));
        self.wait_for("\x1b[?2004l");
        self.wait_for(READY)
    }

    fn leave(&mut self, keys: &str) {
        self.press(keys);
        crate::wait_until(|| self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[test]
fn the_shell_outlives_errors_and_ctrl_c_and_keeps_a_private_history() {
    let home = tempfile::tempdir().unwrap();
    let mut shell = Terminal::open(home.path(), 80);
    assert!(shell.enter("create table t as\rselect ';' as a,\r6 * 7 as b;").contains("Time: "));
    assert!(shell.enter("select oops from t;").contains("Error: "));
    shell.press("select sum(range % 7) from range(1000000000000000);\r");
    shell.wait_for("░");
    shell.press("\x03");
    assert!(shell.wait_for(READY).contains("Cancelled."));
    shell.press("select 'half\x03");
    shell.wait_for(READY);
    assert!(shell.enter("select b from t;").contains(" 42 │"));
    assert!(shell.enter("select 1 +\r 1233;").contains(" 1234 │"));
    shell.enter(" select 'not kept';");
    shell.leave("\x04");
    assert_eq!(home.path().join(".evenkeel_history").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut shell = Terminal::open(home.path(), 80);
    assert!(shell.enter("\x1b[A").contains(" 1234 │"));
    shell.leave("exit\r");
}

#[test]
fn tab_completes_names_of_every_kind() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("my data")).unwrap();
    std::fs::write(home.path().join("my data/it's.csv"), "Unit Price,weight\n11,12\n").unwrap();
    let mut shell = Terminal::open(home.path(), 80);
    shell.enter("create table voyages as select 21 as harbour; create table crews as select 22 as harpist;");
    shell.enter(".mo\t cs\t");
    for (keys, result) in [
        ("sel\t harb\t from voy\t;", "harbour\n21\n"),
        ("from voyages v, crews as c select c.har\t;", "harpist\n22\n"),
        ("from 'my\ti\t select 1 + wei\t as n;", "n\n13\n"),
        ("from 'my\ti\t select Unit\t as n;", "n\n11\n"),
        ("SEL\t upp\t'a') as u;", "u\nA\n"),
        ("show threa\t;", "threads\n2\n"),
        (".schema cr\t", "CREATE TABLE crews (\n  harpist INTEGER\n);"),
    ] {
        // Tab gives up if the machine stalls.
        crate::wait_until(|| shell.enter(keys).contains(result));
    }
}

#[test]
fn results_fit_the_window_and_never_command_it() {
    let home = tempfile::tempdir().unwrap();
    let mut shell = Terminal::open(home.path(), 40);
    let table = shell.enter("select repeat('語', 99) as a, repeat('b', 99) as b, 1 as c;");
    assert!(
        table.contains("│ 語語語語語語語語語語…  │ … │       1 │\n") && table.contains("3 columns (2 shown)"),
        "{table}"
    );
    for mode in ["table", "line", "csv", "json", "markdown"] {
        shell.enter(&format!(".mode {mode}"));
        let shown = shell.enter("select chr(27) || ']0;' || chr(7) || chr(155) as a;");
        assert!(shown.contains("0;") && !shown.contains("\x1b]") && !shown.contains(['\x07', '\u{9b}']), "{shown:?}");
    }
}
