//! The two bounds on what we write: the size that a file may have, and the room on the disk.

use std::fs::File;
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::path::Path;

use crate::system;

/// The share of a disk that is left to the application, up to [`MAX_RESERVE_BYTES`].
const RESERVE_DIVISOR: u64 = 50;
const MAX_RESERVE_BYTES: u64 = 256 << 20;

/// The room on a disk at one moment.
#[derive(Clone, Copy)]
pub(crate) struct DiskSpace {
    pub(crate) free: u64,
    /// The free bytes that belong to the application.
    pub(crate) reserve: u64,
}

impl DiskSpace {
    /// A disk that does not say how large it is counts as endless.
    pub(crate) fn at(path: &Path) -> Self {
        match fs4::statvfs(path) {
            Ok(disk) if disk.total_space() > 0 => Self {
                free: disk.available_space(),
                reserve: (disk.total_space() / RESERVE_DIVISOR).min(MAX_RESERVE_BYTES),
            },
            _ => Self {
                free: u64::MAX / 2,
                reserve: MAX_RESERVE_BYTES,
            },
        }
    }

    /// The bytes that we may take.
    pub(crate) fn above_reserve(self) -> u64 {
        self.free.saturating_sub(self.reserve)
    }

    /// The bytes that we may take to finish what is begun: to end a row that is open, or to move
    /// rows out of a journal, which frees more than it takes. That may use half of the reserve.
    pub(crate) fn for_finishing(self) -> u64 {
        self.free.saturating_sub(self.reserve / 2)
    }

    /// Whether a journal may be begun, if only to mark what is lost. Each takes a little, and there
    /// may be any number of runs, so they leave the last quarter of the reserve.
    pub(crate) fn allows_new_journal(self) -> bool {
        self.free > self.reserve / 4
    }
}

/// A file that is being written. A write that would pass [`system::max_file_bytes`] fails instead.
pub(crate) struct BoundedFile {
    file: File,
    /// Where the next write begins.
    position: u64,
    max_bytes: u64,
}

impl BoundedFile {
    /// The file must have just been opened.
    pub(crate) fn new(file: File) -> Self {
        Self {
            file,
            position: 0,
            max_bytes: system::max_file_bytes(),
        }
    }

    /// Lowers the limit to the room that the disk has for it.
    pub(crate) fn limit_to(&mut self, bytes: u64) {
        self.max_bytes = self.max_bytes.min(bytes);
    }

    pub(crate) fn as_file(&self) -> &File {
        &self.file
    }

    pub(crate) fn into_file(self) -> File {
        self.file
    }

    /// Whether this many more bytes stay within the limit.
    pub(crate) fn takes(&self, bytes: usize) -> bool {
        self.position + bytes as u64 <= self.max_bytes
    }

    pub(crate) fn move_to(&mut self, position: u64) -> io::Result<()> {
        self.position = self.file.seek(SeekFrom::Start(position))?;
        Ok(())
    }

    /// Shortens the file, and goes on from its new end.
    pub(crate) fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.file.set_len(length)?;
        self.move_to(length)
    }

    /// Writes two slices one after the other, in one system call if it can.
    pub(crate) fn write_both(&mut self, first: &[u8], second: &[u8]) -> io::Result<()> {
        let mut slices = [IoSlice::new(first), IoSlice::new(second)];
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match self.write_vectored(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Write for BoundedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if !self.takes(slices.iter().map(|slice| slice.len()).sum()) {
            let limit = self.max_bytes;
            let reason = if limit == system::max_file_bytes() {
                format!("this process may write no file over {limit} bytes (ulimit -f)")
            } else {
                format!("the disk has room for only {limit} bytes of it")
            };
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
        }
        let written = self.file.write_vectored(slices)?;
        self.position += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_past_the_limit_fails_whole_and_one_up_to_it_does_not() {
        let mut file = BoundedFile::new(tempfile::tempfile().unwrap());
        file.limit_to(10);
        file.write_both(b"1234", b"56").unwrap();

        let error = file.write_both(b"78", b"901").unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::FileTooLarge);
        assert_eq!(file.as_file().metadata().unwrap().len(), 6);

        file.truncate(4).unwrap();
        file.write_all(b"567890").unwrap();
        assert_eq!(file.as_file().metadata().unwrap().len(), 10);
    }
}
