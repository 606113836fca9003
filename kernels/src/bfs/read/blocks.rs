//! A plain or gzipped file as blocks of whole lines, which are parsed on several threads. Memory
//! does not grow with the text.

use std::io::{self, ErrorKind, Read, Take};

use flate2::read::MultiGzDecoder;
use memchr::{memchr_iter, memchr2, memrchr2};
use rayon::prelude::*;

use super::LineError;
use crate::text::{self, Reader};

/// Also the size of a block, so only a block's first line can be too long.
pub const LINE_BYTES_MAX: usize = 1 << 20;
/// Edge lists shrink to a tenth at best, and a decompression bomb to a thousandth.
const GZIP_RATIO_MAX: u64 = 200;
/// The ratio is not checked until this much has been unpacked.
const UNCHECKED_BYTES: u64 = 32 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
/// Other kinds of file, each with the offset and the bytes that identify it.
const UNSUPPORTED: [(usize, &[u8], &str); 9] = [
    (0, b"PK\x03\x04", "a zip archive or a workbook"),
    (0, b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (0, b"BZh91AY", "packed with bzip2"),
    (0, b"\xfd7zXZ", "packed with xz"),
    (0, b"\x28\xb5\x2f\xfd", "packed with zstd"),
    (0, GZIP, "gzipped twice"),
    (0, b"<?xml", "XML, such as GraphML or GEXF"),
    (257, b"ustar", "a tar archive"),
    (0, &[0; 4], "not text"),
];

/// Whole lines, each of which ends in `\n`.
#[derive(Default)]
pub struct Block {
    pub first_line: u64,
    pub text: Vec<u8>,
}

impl Block {
    /// Each line's number and text.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> + Clone {
        let ends = memchr_iter(b'\n', &self.text);
        let line =
            |start: &mut usize, end| Some(&self.text[std::mem::replace(start, end + 1)..end]);
        (self.first_line..).zip(ends.scan(0, line))
    }

    /// A copy of the lines from number `line` on.
    pub fn tail(&self, line: u64) -> Self {
        let before = self.lines().take_while(|&(number, _)| number < line);
        let (count, bytes) = before.fold((0, 0), |sum, (_, it)| (sum.0 + 1, sum.1 + it.len() + 1));
        let (first_line, text) = (self.first_line + count, self.text[bytes..].into());
        Self { first_line, text }
    }
}

pub struct Blocks<'a> {
    source: Reader<'a>,
    /// The start of a line that the next block completes.
    partial_line: Vec<u8>,
    pub lines_read: u64,
}

impl<'a> Blocks<'a> {
    pub fn new(file: Reader<'a>) -> Result<Self, LineError> {
        let failed = |error: io::Error| LineError::at(1, format!("it cannot be read: {error}"));
        let (start, mut file) = text::peek(file, 2).map_err(failed)?;
        if start == GZIP {
            file = Box::new(Gzip(MultiGzDecoder::new(file.take(u64::MAX)), 0));
        }
        let (start, file) = text::peek(file, 262).map_err(failed)?;
        let matches = |at: usize, magic| start.get(at..).is_some_and(|it| it.starts_with(magic));
        if let Some((.., kind)) = UNSUPPORTED.iter().find(|it| matches(it.0, it.1)) {
            let remedy = "give an edge list, CSV or MatrixMarket file, plain or gzipped";
            return Err(LineError::at(1, format!("it is {kind}; {remedy}")));
        }
        Ok(Self {
            source: text::decoder(file).map_err(failed)?,
            partial_line: Vec::new(),
            lines_read: 0,
        })
    }

    pub fn next(&mut self) -> Result<Option<Block>, LineError> {
        let (mut text, first_line) = (std::mem::take(&mut self.partial_line), self.lines_read + 1);
        text.reserve(LINE_BYTES_MAX + 1);
        let read = (self.source.by_ref().take(LINE_BYTES_MAX as u64)).read_to_end(&mut text);
        // A `\r` at the end may be the first half of a line ending.
        let settled = text
            .iter()
            .rposition(|&c| c != b'\r')
            .map_or(0, |at| at + 1);
        if memchr2(b'\n', b'\r', &text[..settled]).unwrap_or(settled) > LINE_BYTES_MAX {
            let problem = "this line is longer than 1 MiB, which is the limit";
            return Err(LineError::at(first_line, problem));
        }
        if !matches!(read, Ok(..LINE_BYTES_MAX)) {
            let end = memrchr2(b'\n', b'\r', &text[..settled]).map_or(0, |at| at + 1);
            self.partial_line = text.split_off(end);
        }
        text::normalize(&mut text);
        text.extend(text.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
        self.lines_read += memchr_iter(b'\n', &text).count() as u64;
        let failed =
            |error| LineError::at(self.lines_read + 1, format!("it cannot be read: {error}"));
        Ok((read.map_err(failed)? > 0 || !text.is_empty()).then_some(Block { first_line, text }))
    }

    /// Calls `parse` on `first` and on each remaining block, in parallel, and gives the results to
    /// `merge` in the file's order. The next blocks are read meanwhile.
    pub fn parse<T: Send>(
        &mut self,
        first: Block,
        parse: impl Fn(&Block) -> T + Sync,
        mut merge: impl FnMut(Block, T) -> Result<(), LineError> + Send,
    ) -> Result<(), LineError> {
        let mut parsed = vec![(parse(&first), first)];
        while !parsed.is_empty() {
            let read = || {
                let blocks = std::iter::from_fn(|| self.next().transpose());
                let blocks = blocks.take(rayon::current_num_threads());
                let blocks: Vec<_> = blocks.collect::<Result<_, _>>()?;
                Ok(blocks.into_par_iter().map(|it| (parse(&it), it)).collect())
            };
            let merge = || (parsed.into_iter()).try_for_each(|(it, block)| merge(block, it));
            let (next, merged) = rayon::join(read, merge);
            parsed = merged.and(next)?;
        }
        Ok(())
    }
}

/// A decoder, whose `Take` counts the packed bytes; and the count of unpacked bytes.
struct Gzip<'a>(MultiGzDecoder<Take<Reader<'a>>>, u64);

impl Read for Gzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer).map_err(|error| {
            io::Error::other(match error.kind() {
                ErrorKind::UnexpectedEof => {
                    "the gzip data is truncated; copy the file again".into()
                }
                _ => format!("the gzip data is damaged ({error}); copy the file again"),
            })
        })?;
        self.1 += count as u64;
        if self.1 > UNCHECKED_BYTES.max(GZIP_RATIO_MAX * (u64::MAX - self.0.get_ref().limit())) {
            return Err(io::Error::other(format!(
                "it unpacks to more than {GZIP_RATIO_MAX} times its size, which is the limit; \
                 if it really is a graph, unpack it first"
            )));
        }
        Ok(count)
    }
}
