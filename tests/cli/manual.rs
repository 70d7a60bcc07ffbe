//! Runs the examples of docs/command-line.md, in order and in one folder.

use crate::bash;
use crate::terminal::Terminal;

/// Each entry of the `console` blocks, with its prompt, and the output below it.
fn examples() -> Vec<(String, String)> {
    let blocks = include_str!("../../docs/command-line.md").split("```console\n").skip(1);
    let mut examples: Vec<(String, String)> = Vec::new();
    for line in blocks.flat_map(|block| block.split("```").next().unwrap().lines()) {
        match examples.last_mut() {
            _ if line.starts_with("$ ") || line.starts_with("evenkeel> ") => {
                examples.push((line.into(), String::new()))
            }
            Some((entry, _)) if !entry.starts_with("$ ") && !entry.contains("> .") && !entry.ends_with(';') => {
                *entry += &format!("\r{line}")
            }
            Some((_, output)) if !line.starts_with("Time: ") => *output += &format!("{line}\n"),
            _ => {}
        }
    }
    examples
}

#[test]
fn the_examples_show_what_happens() {
    let (folder, examples) = (tempfile::tempdir().unwrap(), examples());
    let mut shell = None;
    assert!(examples.len() > 8);
    for (entry, expected) in examples {
        match entry.strip_prefix("$ ") {
            Some("evenkeel") => shell = Some(Terminal::open(folder.path(), 80)),
            Some(line) => assert_eq!(bash(folder.path(), line), (0, expected, String::new()), "{line}"),
            None => {
                let shown = shell.as_mut().unwrap().enter(&entry["evenkeel> ".len()..]);
                assert!(shown.contains(&expected) && !shown.contains("Error"), "{entry}: {shown}");
            }
        }
    }
}
