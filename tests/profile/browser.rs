//! Opens a file in headless Chromium, which must be on the PATH.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::Value;

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1200,900",
    "--dump-dom",
];

/// The document as the browser holds it once it has loaded.
pub fn load(file_name: &str, contents: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (file, is_root) = (folder.path().join(file_name), folder.path().metadata().unwrap().uid() == 0);
    fs::write(&file, contents).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(FLAGS).arg(format!("--user-data-dir={}", folder.path().join("data").display()));
    // It refuses to start as root with its sandbox.
    chromium.args(is_root.then_some("--no-sandbox")).arg(&file);
    let output = chromium.output().expect("these tests need `chromium` on the PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The value of a JavaScript expression in a page, which is first stripped of its policy against scripts.
pub fn evaluate(page: &str, expression: &str) -> Value {
    let unguarded = page.replacen("Content-Security-Policy", "x-none", 1);
    let probe = format!(
        "<script>
             document.currentScript.remove();
             const all = selector => [...document.querySelectorAll(selector)];
             const section = title => all('section').find(it => it.firstChild.textContent == title);
             const value = JSON.stringify({expression});
             document.documentElement.textContent = 'value=' + encodeURIComponent(value) + ';';
         </script>"
    );
    let dom = load("page.html", &(unguarded + &probe));
    let value = dom.strip_prefix("<!DOCTYPE html>\n<html lang=\"en\">value=").and_then(|rest| rest.split(';').next());
    let value = value.unwrap_or_else(|| panic!("the probe failed in {dom}"));
    serde_json::from_str(&percent_encoding::percent_decode_str(value).decode_utf8().unwrap()).unwrap()
}
