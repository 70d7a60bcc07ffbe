//! What CSV and JSON files share: reading them in blocks of whole records, and finding their columns' types.
//!
//! A text file is surveyed once, in parallel, before its first row is given out. The survey checks every record,
//! finds the type that holds every value of each column, and notes where the blocks lie. That much is kept for as
//! long as the file is unchanged, so later statements read the file once.

mod evidence;
mod moments;
mod numbers;
mod reading;
mod scan;
mod source;
mod survey;

pub use evidence::{Evidence, Rules, type_of_words};
pub use reading::{Conventions, Reading};
pub use scan::{Decode, text_table};
pub use source::{Fault, TextFile};
pub use survey::{Survey, Surveyed, reserve_if_long, survey, survey_files};
