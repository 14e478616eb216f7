//! Lays text out for a person: wrapped, aligned, and coloured only where that is wanted.

use std::{env, io};

use amdmem::{Allocator, Device, Finding, Severity};
use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use crate::{
    outcome::Outcome,
    output::{print, printable},
};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

const GAP: &str = "  ";

pub struct Page {
    text: String,
    /// `None` when piped, where tables keep their full width.
    columns: Option<usize>,
    colour: bool,
}

pub struct Cell(pub String, pub Style);

pub fn cell(text: impl ToString) -> Cell {
    Cell(text.to_string(), PLAIN)
}

/// A size that may be unknown.
pub fn size(bytes: Option<u64>) -> Cell {
    bytes.map_or_else(|| cell("-"), |bytes| cell(amdmem::Size(bytes)))
}

/// A size that is left blank if it is 0.
pub fn size_if_any(bytes: u64) -> Cell {
    if bytes > 0 { size(Some(bytes)) } else { cell("") }
}

/// How a sentence names an allocator, after "for".
pub fn allocator_in_words(allocator: Allocator) -> &'static str {
    match allocator {
        Allocator::Hip => "hipMalloc",
        Allocator::Vulkan => "Vulkan",
        Allocator::Pinned => "pinned host memory",
        Allocator::Managed => "managed memory",
        other => other.as_str(),
    }
}

fn widths(headers: &[&str], rows: &[Vec<Cell>]) -> Vec<usize> {
    let widest = |(column, header): (usize, &&str)| {
        rows.iter()
            .map(|row| display_width(&printable(&row[column].0)))
            .fold(header.trim_start_matches('>').len(), usize::max)
    };
    headers.iter().enumerate().map(widest).collect()
}

impl Page {
    pub fn new() -> Self {
        let of_terminal = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let columns = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).or(of_terminal);
        Self {
            text: String::new(),
            columns: columns.filter(|&columns| columns > 0).map(|columns: usize| columns.max(12)),
            colour: anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
        }
    }

    /// The width for prose, which is hard to read in lines of more than 100 columns.
    pub fn width(&self) -> usize {
        self.columns.unwrap_or(usize::MAX).min(100)
    }

    pub fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    /// Adds a line as it is, with no wrapping or escaping.
    pub fn line(&mut self, line: &str) {
        self.text.extend([line.trim_end(), "\n"]);
    }

    /// Starts a new block.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Wrapped text after a styled label, which may be empty.
    pub fn paragraph(&mut self, label: Cell, text: &str) {
        let lead = self.paint(label.1, &printable(&label.0));
        // Later lines start below the text, unless that would cost a quarter of the width.
        let label_width = display_width(&lead);
        let indent = " ".repeat(if label_width * 4 < self.width() { label_width } else { 2 });
        let options = textwrap::Options::new(self.width())
            .subsequent_indent(&indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.text.extend([textwrap::fill(&(lead + &printable(text)), options).as_str(), "\n"]);
    }

    pub fn text(&mut self, text: &str) {
        self.paragraph(cell(""), text);
    }

    /// Text that matters less.
    pub fn aside(&mut self, text: &str) {
        self.paragraph(Cell(text.into(), DIM), "");
    }

    pub fn note(&mut self, text: &str) {
        self.paragraph(Cell("note:    ".into(), DIM), text);
    }

    pub fn warning(&mut self, text: &str) {
        self.paragraph(Cell("warning: ".into(), WARN), text);
    }

    pub fn advice(&mut self, text: &str) {
        self.paragraph(Cell("advice:  ".into(), GOOD), text);
    }

    pub fn heading(&mut self, device: &Device) {
        let facts = [
            device.pci().map(|pci| pci.to_string()),
            device.gfx_target().filter(|target| !device.name().ends_with(target)),
            Some(
                device
                    .hip_ordinal()
                    .map_or("not visible to HIP".to_owned(), |ordinal| format!("HIP device {ordinal}")),
            ),
        ];
        self.gap();
        self.paragraph(
            Cell(device.name().to_owned(), BOLD),
            &format!(" ({})", facts.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        );
    }

    pub fn error(&mut self, error: &amdmem::Error) {
        self.paragraph(Cell("error:   ".into(), BAD), &error.to_string());
    }

    /// A finding without its remedy.
    pub fn message(&mut self, finding: &Finding) {
        if finding.severity() == Severity::Warning {
            self.warning(finding.message());
        } else {
            self.note(finding.message());
        }
    }

    pub fn finding(&mut self, finding: &Finding) {
        self.message(finding);
        if let Some(remedy) = finding.remedy() {
            self.paragraph(Cell("  fix:   ".into(), GOOD), remedy);
        }
    }

    /// A line to copy into a shell, which wrapping would break.
    pub fn command(&mut self, command: &str) {
        let command = self.paint(BOLD, &printable(command));
        self.line(&format!("           {command}"));
    }

    /// A table without the columns that are empty in every row.
    pub fn compact_table(&mut self, headers: &[&str], mut rows: Vec<Vec<Cell>>) {
        let mut headers = headers.to_vec();
        for column in (0..headers.len()).rev() {
            if rows.iter().all(|row| row[column].0.is_empty()) {
                headers.remove(column);
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self.table(&headers, rows);
    }

    pub fn has_room_for(&self, headers: &[&str], rows: &[Vec<Cell>]) -> bool {
        self.columns.is_none_or(|columns| {
            widths(headers, rows).iter().sum::<usize>() + GAP.len() * (headers.len() - 1) <= columns
        })
    }

    /// A header that starts with `>` is aligned right. A table that is too wide becomes one paragraph a row.
    pub fn table(&mut self, headers: &[&str], rows: Vec<Vec<Cell>>) {
        let titles = || headers.iter().map(|header| header.trim_start_matches('>'));
        let (widths, fits) = (widths(headers, &rows), self.has_room_for(headers, &rows));
        let safe =
            |row: Vec<Cell>| row.into_iter().map(|Cell(text, style)| Cell(printable(&text), style)).collect();
        let mut rows: Vec<Vec<Cell>> = rows.into_iter().map(safe).collect();
        if !fits {
            rows.into_iter().for_each(|row| self.record(titles().zip(row)));
            return;
        }
        if titles().any(|title| !title.is_empty()) {
            rows.insert(0, titles().map(|title| Cell(title.to_owned(), DIM)).collect());
        }
        for row in rows {
            let pad = |((Cell(text, style), width), header): ((Cell, &usize), &&str)| {
                let (padding, text) = (" ".repeat(width - display_width(&text)), self.paint(style, &text));
                if header.starts_with('>') { padding + &text } else { text + &padding }
            };
            let line = row.into_iter().zip(&widths).zip(headers).map(pad).collect::<Vec<_>>().join(GAP);
            self.line(&line);
        }
    }

    /// One row as `title value` fields, each kept whole where the width allows.
    fn record<'a>(&mut self, fields: impl Iterator<Item = (&'a str, Cell)>) {
        const NO_BREAK_SPACE: &str = "\u{a0}";
        let field = |(title, cell): (&str, Cell)| {
            format!("{} {}", title.to_lowercase(), cell.0).trim().replace(' ', NO_BREAK_SPACE)
        };
        let text = fields.filter(|(_, cell)| !cell.0.is_empty()).map(field).collect::<Vec<_>>().join(", ");
        let options = textwrap::Options::new(self.width())
            .subsequent_indent(GAP)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.line(&textwrap::fill(&text, options).replace(NO_BREAK_SPACE, " "));
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn print(self) -> Outcome<bool> {
        print(&self.text)
    }
}
