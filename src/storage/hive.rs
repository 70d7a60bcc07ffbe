//! Hive's way of putting column values in the names of folders, as in `year=2024/city=New%20York`.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
/// DuckDB's spelling.
const NULL_WORD: &str = "NULL";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The names and values that the folders of `file` give, outermost first. Of two with one name the inner counts.
pub fn partition_of(file: &Path) -> Vec<(String, Option<String>)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
    let mut pairs: Vec<(String, _)> = Vec::new();
    let folders = file.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
    for (name, value) in folders.filter(|(name, _)| !name.is_empty()) {
        let name = decode(name);
        pairs.retain(|(outer, _)| !outer.eq_ignore_ascii_case(&name));
        pairs.push((name, (value != NULL_FOLDER && value != NULL_WORD).then(|| decode(value))));
    }
    pairs
}

pub fn folder_name(column: &str, value: Option<&[u8]>) -> String {
    // Escaping the first letter keeps a name from hiding its folder, and a text from being read as NULL.
    let disguise = |text: String| format!("%{:02X}{}", text.as_bytes()[0], &text[1..]);
    let column = percent_encode(column.as_bytes(), ESCAPED).to_string();
    let column = if column.starts_with('.') { disguise(column) } else { column };
    match value.map(|value| percent_encode(value, ESCAPED).to_string()) {
        None => format!("{column}={NULL_FOLDER}"),
        Some(value) if value == NULL_FOLDER || value.eq_ignore_ascii_case(NULL_WORD) => {
            format!("{column}={}", disguise(value))
        }
        Some(value) => format!("{column}={value}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_comes_back_from_one_folder() {
        for value in [None, Some(""), Some("NULL"), Some(NULL_FOLDER), Some("../a=b/c%20 é"), Some("..")] {
            let folder = folder_name(".k=", value.map(str::as_bytes));
            assert!(!folder.contains('/') && !folder.starts_with('.'), "{folder}");
            assert_eq!(partition_of(&Path::new(&folder).join("f")), [(".k=".into(), value.map(String::from))]);
        }
    }
}
