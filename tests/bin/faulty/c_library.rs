//! The C library's file functions, each of which asks `plan` before it calls the real one.
#![expect(unsafe_code, reason = "this is the C library's interface")]

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{iovec, mode_t, off64_t};

use crate::plan::{self, Operation, Verdict};

/// Calls the C library's own function of this name.
macro_rules! real {
    ($name:ident($($value:expr => $type:ty),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $result;
        let name = concat!(stringify!($name), "\0");
        // SAFETY: glibc has a function of this name and type, and its arguments are those that our
        // own caller meant for it.
        unsafe {
            let address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast());
            std::mem::transmute::<*mut c_void, Function>(address)($($value),*)
        }
    }};
}

/// Defines functions that either fail as a whole or are passed on.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty, on $path:expr;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            if let Verdict::Fail(error) = plan::decide(|| Operation::new(stringify!($name), $path)) {
                return fail(error);
            }
            real!($name($($argument => $type),*) -> $result)
        }
    )+};
}

interpose! {
    fn read(fd: c_int, bytes: *mut c_void, length: usize) -> isize, on path_of(fd);
    fn ftruncate64(fd: c_int, length: off64_t) -> c_int, on path_of(fd);
    fn fsync(fd: c_int) -> c_int, on path_of(fd);
    fn fdatasync(fd: c_int) -> c_int, on path_of(fd);
    fn flock(fd: c_int, kind: c_int) -> c_int, on path_of(fd);
    fn rename(from: *const c_char, to: *const c_char) -> c_int, on named(from);
    fn unlink(path: *const c_char) -> c_int, on named(path);
    fn unlinkat(dir: c_int, name: *const c_char, flags: c_int) -> c_int, on below(dir, name);
    fn rmdir(path: *const c_char) -> c_int, on named(path);
    fn mkdir(path: *const c_char, mode: mode_t) -> c_int, on named(path);
    fn statx(dir: c_int, name: *const c_char, flags: c_int, mask: c_uint, into: *mut c_void) -> c_int,
        on below(dir, name);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    let name = if flags & libc::O_CREAT == 0 {
        "open"
    } else {
        "create"
    };
    if let Verdict::Fail(error) = plan::decide(|| Operation::new(name, named(path))) {
        return fail(error);
    }
    real!(open64(path => *const c_char, flags => c_int, mode => mode_t) -> c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut c_void {
    if let Verdict::Fail(error) = plan::decide(|| Operation::new("opendir", named(path))) {
        fail::<c_int>(error);
        return std::ptr::null_mut();
    }
    real!(opendir(path => *const c_char) -> *mut c_void)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(fd: c_int, bytes: *const c_void, length: usize) -> isize {
    let slice = iovec {
        iov_base: bytes.cast_mut(),
        iov_len: length,
    };
    // SAFETY: the one slice is the caller's own.
    unsafe { writev(fd, &raw const slice, 1) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn writev(fd: c_int, slices: *const iovec, count: c_int) -> isize {
    let name = || if is_at_end(fd) { "write" } else { "overwrite" };
    match plan::decide(|| Operation::new(name(), path_of(fd))) {
        Verdict::Pass => {
            real!(writev(fd => c_int, slices => *const iovec, count => c_int) -> isize)
        }
        Verdict::Fail(error) => fail(error),
        Verdict::WriteHalf => {
            // SAFETY: the standard library gives at least one slice.
            let first = unsafe { *slices };
            let half = first.iov_len.div_ceil(2);
            real!(write(fd => c_int, first.iov_base => *mut c_void, half => usize) -> isize)
        }
    }
}

fn fail<T: From<i8>>(error: c_int) -> T {
    // SAFETY: this is the calling thread's own `errno`.
    unsafe { *libc::__errno_location() = error };
    T::from(-1)
}

fn path_of(fd: c_int) -> PathBuf {
    std::fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default()
}

fn named(path: *const c_char) -> PathBuf {
    if path.is_null() {
        return PathBuf::new();
    }
    // SAFETY: a path that is given to the C library ends with a zero.
    let path = unsafe { CStr::from_ptr(path) };
    Path::new(OsStr::from_bytes(path.to_bytes())).to_owned()
}

/// An absolute name stands for itself, and an empty one for the descriptor.
fn below(dir: c_int, name: *const c_char) -> PathBuf {
    path_of(dir).join(named(name)).components().collect()
}

fn is_at_end(fd: c_int) -> bool {
    let length = std::fs::metadata(format!("/proc/self/fd/{fd}")).map_or(0, |file| file.len());
    // SAFETY: this only asks where the descriptor stands.
    let position = unsafe { libc::lseek64(fd, 0, libc::SEEK_CUR) };
    position as u64 >= length
}
