//! A file as numbered lines, however it was packed and encoded. It is read a block at a time, so
//! memory does not grow with the text.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Take};

use flate2::bufread::MultiGzDecoder;
use memchr::{memchr, memchr_iter};

use super::Fault;
use crate::text::{Encoding, tidy};

const BLOCK_BYTES: u64 = 256 << 10;
pub const LINE_BYTES_MAX: usize = 1 << 20;
const TOO_LONG: &str = "this line is longer than 1 MiB, which is the limit";
/// Edge lists shrink to a tenth at best, and a decompression bomb to a thousandth.
const GROWTH_MAX: u64 = 200;
/// So much may unpack from a file of any size.
const UNPACKED_BYTES_FREE: u64 = 32 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
/// Files that people will try, by their first bytes.
const FOREIGN: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"BZh91AY", "packed with bzip2"),
    (b"\xfd7zXZ", "packed with xz"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd"),
    (GZIP, "gzipped twice"),
    (b"<?xml", "XML, such as GraphML or GEXF"),
];

/// What is left of the limit counts the bytes that were taken.
type Packed<'a> = Take<Box<dyn BufRead + 'a>>;

enum Source<'a> {
    Plain(Box<dyn BufRead + 'a>),
    Gzip(Box<MultiGzDecoder<Packed<'a>>>),
}

pub struct Lines<'a> {
    source: Source<'a>,
    encoding: Option<Encoding>,
    unpacked_bytes: u64,
    has_ended: bool,
    /// Line ends and marks that the next block may complete.
    held_back: Vec<u8>,
    text: Vec<u8>,
    /// Where in `text` the next line starts.
    at: usize,
    /// The number of the line that was given last, from 1.
    pub number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(file: impl Read + 'a) -> Result<Self, Fault> {
        let (mut file, mut start) = (BufReader::with_capacity(1 << 16, file), Vec::new());
        (file.by_ref().take(2).read_to_end(&mut start))
            .map_err(|error| Fault::at(1, unreadable(&error)))?;
        let is_gzip = start == GZIP;
        let file: Box<dyn BufRead> = Box::new(Cursor::new(start).chain(file));
        let mut lines = Self {
            source: match is_gzip {
                true => Source::Gzip(Box::new(MultiGzDecoder::new(file.take(u64::MAX)))),
                false => Source::Plain(file),
            },
            encoding: None,
            unpacked_bytes: 0,
            has_ended: false,
            held_back: Vec::new(),
            text: Vec::new(),
            at: 0,
            number: 0,
        };
        lines.fill()?;
        Ok(lines)
    }

    /// Whole lines from the next one on: about a block of them at the start of the file.
    pub fn ahead(&self) -> &[u8] {
        let rest = &self.text[self.at..];
        &rest[..memchr::memrchr(b'\n', rest).map_or(0, |end| end + 1)]
    }

    /// Reads on until [`Self::ahead`] has a block, or all that is left.
    pub fn top_up(&mut self) -> Result<(), Fault> {
        while !self.has_ended && self.ahead().len() < BLOCK_BYTES as usize / 2 {
            self.fill()?;
        }
        Ok(())
    }

    /// The next line's number and text.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>, Fault> {
        loop {
            if let Some(length) = memchr(b'\n', &self.text[self.at..]) {
                if length > LINE_BYTES_MAX {
                    return Err(Fault::at(self.number + 1, TOO_LONG));
                }
                let start = self.at;
                self.at += length + 1;
                self.number += 1;
                return Ok(Some((self.number, &self.text[start..start + length])));
            }
            if self.has_ended {
                return Ok(None);
            }
            self.fill()?;
        }
    }

    #[cold]
    fn fill(&mut self) -> Result<(), Fault> {
        if self.text.len() - self.at - self.ahead().len() > LINE_BYTES_MAX {
            return Err(self.fault(TOO_LONG.into()));
        }
        self.text.drain(..self.at);
        self.at = 0;
        let mut block = Vec::with_capacity(BLOCK_BYTES as usize + 2);
        let mut outcome = self.read(BLOCK_BYTES, &mut block);
        self.has_ended = block.len() < BLOCK_BYTES as usize;
        if self.encoding.is_none() {
            refuse_foreign(&block)?;
        }
        let encoding = *self.encoding.get_or_insert_with(|| Encoding::of(&block));
        if outcome.is_ok() && encoding.is_cut(&block) {
            outcome = self.read(2, &mut block);
        }
        let mut block = encoding.to_utf8(block);
        block.splice(..0, self.held_back.drain(..));
        if !self.has_ended {
            let may_go_on = |byte: &&u8| matches!(byte, b'\r' | 0xef | 0xbb);
            let held = block.iter().rev().take(2).take_while(may_go_on).count();
            self.held_back = block.split_off(block.len() - held);
        }
        tidy(&mut block);
        self.text.append(&mut block);
        outcome.map_err(|problem| self.fault(problem))?;
        if self.has_ended {
            // DOS tools end a file with Ctrl-Z.
            self.text.pop_if(|last| *last == 0x1a);
            if self.text.last().is_some_and(|&last| last != b'\n') {
                self.text.push(b'\n');
            }
        }
        Ok(())
    }

    fn read(&mut self, most: u64, block: &mut Vec<u8>) -> Result<(), String> {
        let gzip = match &mut self.source {
            Source::Plain(file) => {
                let read = file.take(most).read_to_end(block);
                return read.map(drop).map_err(|error| unreadable(&error));
            }
            Source::Gzip(gzip) => gzip,
        };
        let read = gzip.take(most).read_to_end(block);
        self.unpacked_bytes += read.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => {
                "the gzip data is truncated here; copy the file again".into()
            }
            _ => format!("the gzip data is damaged ({error}); copy the file again"),
        })? as u64;
        let packed_bytes = u64::MAX - gzip.get_ref().limit();
        if self.unpacked_bytes > UNPACKED_BYTES_FREE.max(GROWTH_MAX * packed_bytes) {
            return Err(format!(
                "it unpacks to more than {GROWTH_MAX} times its size, which is the limit; \
                 if it really is a graph, unpack it first"
            ));
        }
        Ok(())
    }

    /// A fault in the line where the text so far ends.
    fn fault(&self, problem: String) -> Fault {
        let ahead = memchr_iter(b'\n', &self.text[self.at..]).count();
        Fault::at(self.number + ahead as u64 + 1, problem)
    }
}

fn unreadable(error: &io::Error) -> String {
    format!("it cannot be read: {error}")
}

fn refuse_foreign(start: &[u8]) -> Result<(), Fault> {
    let known = FOREIGN.iter().find(|(mark, _)| start.starts_with(mark));
    let what = match known {
        Some((_, what)) => what,
        None if start.get(257..262) == Some(b"ustar") => "a tar archive",
        None if start.starts_with(&[0; 4]) => "not text",
        None => return Ok(()),
    };
    Err(Fault::at(
        1,
        format!("it is {what}; give an edge list, CSV or MatrixMarket file, plain or gzipped"),
    ))
}
