//! Makes the NumPy arrays and scalars that reads return, and borrows those that writes take, with no copy.
//!
//! The safe API of the `numpy` crate needs the element type at compile time, and panics when memory runs out. So
//! this module calls NumPy's C API, and holds all of the crate's `unsafe`.
#![expect(unsafe_code, reason = "NumPy's C API")]

use std::{ffi::c_int, ops::DerefMut, ptr, slice};

use blocktensor::{
    Buffer, Complex, Csr, DType, Element, F8E4M3, F8E5M2, Scalar, bf16, f16, loader::DenseRows,
    ndarray::ArrayViewD,
};
use numpy::{
    PY_ARRAY_API, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray,
    npyffi::{self, NPY_ARRAY_CARRAY, NpyTypes, npy_intp},
};
use pyo3::{
    exceptions::{PyMemoryError, PyValueError},
    prelude::*,
    types::PyCapsule,
};

use crate::{Object, dtype};

/// A new C-ordered array. `fill` must write every byte, or fail.
pub fn filled<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[u64],
    fill: impl FnOnce(&mut [u8]) -> PyResult<()>,
) -> PyResult<Object<'py>> {
    let too_large = || PyMemoryError::new_err(format!("an array of shape {shape:?} cannot fit in memory"));
    let lengths: Result<Vec<_>, _> = shape.iter().map(|&len| npy_intp::try_from(len)).collect();
    let mut lengths = lengths.map_err(|_| too_large())?;
    // NumPy checks the product of the other axes even if one is empty.
    let bound =
        lengths.iter().try_fold(dtype.width() as npy_intp, |bytes, &len| bytes.checked_mul(len.max(1)));
    let bound = bound.ok_or_else(too_large)?;
    let descriptor = dtype::to_numpy(py, dtype)?.clone().into_dtype_ptr();
    // SAFETY: `lengths` has the stated rank, and the call takes over our reference to the descriptor.
    let array = unsafe {
        let array =
            PY_ARRAY_API.PyArray_Empty(py, lengths.len() as c_int, lengths.as_mut_ptr(), descriptor, 0);
        Bound::from_owned_ptr_or_err(py, array)?
    };
    let len = if shape.contains(&0) { 0 } else { bound as usize };
    // SAFETY: the array is contiguous, owns `len` bytes at a pointer that is never null, and outlives the slice.
    // Nothing else can refer to it before we return it.
    let bytes = unsafe {
        slice::from_raw_parts_mut((*npyffi::_PyArray_GET_ITEM_DATA(array.as_ptr().cast())).data.cast(), len)
    };
    fill(bytes)?;
    Ok(array)
}

/// A NumPy scalar, such as `np.float32(0.5)`.
pub fn scalar(py: Python<'_>, value: Scalar) -> PyResult<Object<'_>> {
    let descriptor = dtype::to_numpy(py, value.dtype())?.as_dtype_ptr();
    let bytes = value.as_bytes().as_ptr().cast_mut();
    // SAFETY: the call copies one aligned element of the descriptor's type from `bytes`, and only borrows both.
    // A base is needed only for structured types.
    unsafe {
        let scalar = PY_ARRAY_API.PyArray_Scalar(py, bytes.cast(), descriptor, ptr::null_mut());
        Bound::from_owned_ptr_or_err(py, scalar)
    }
}

/// The values, the indices and the offsets.
pub fn csr(py: Python<'_>, csr: Csr<Scalar>) -> PyResult<(Object<'_>, Object<'_>, Object<'_>)> {
    let vector = |dtype: DType, buffer: Buffer| adopt(py, dtype, [buffer.len() / dtype.width()], buffer);
    let dtype = csr.dtype();
    let index_dtype = csr.index_dtype();
    let (offsets, indices, values) = csr.into_buffers();
    Ok((vector(dtype, values)?, vector(index_dtype, indices)?, vector(index_dtype, offsets)?))
}

/// A C-ordered array that takes over the buffer.
pub fn adopt<const RANK: usize, T>(
    py: Python<'_>,
    dtype: DType,
    shape: [usize; RANK],
    mut buffer: impl OnHeap<T>,
) -> PyResult<Object<'_>> {
    assert!(shape.iter().product::<usize>() * dtype.width() <= size_of_val(&*buffer), "the buffer is short");
    // SAFETY: there are enough bytes, and `OnHeap` promises the rest.
    unsafe { owned_by(py, dtype, &mut shape.map(|len| len as npy_intp), buffer.as_mut_ptr().cast(), buffer) }
}

/// Plain numbers that are aligned for every element type, and do not move with their owner.
pub trait OnHeap<T>: DerefMut<Target = [T]> + Send + 'static {}
impl OnHeap<u64> for Vec<u64> {}
impl OnHeap<u8> for Buffer {}

/// An array that takes over a batch's rows, so that their memory goes back to the loader when it is freed.
pub fn rows(py: Python<'_>, mut rows: DenseRows) -> PyResult<Object<'_>> {
    // NumPy refuses a length that has wrapped to a negative one.
    let mut lengths: Vec<_> = rows.shape().iter().map(|&len| len as npy_intp).collect();
    // SAFETY: the bytes are aligned for their type, fill the shape, and are on the heap.
    unsafe { owned_by(py, rows.dtype(), &mut lengths, rows.bytes_mut().as_mut_ptr(), rows) }
}

/// A C-ordered array at `data`, which keeps `owner` alive.
///
/// # Safety
/// `data` must be aligned for the type, be long enough, and stay where it is for as long as `owner` lives.
unsafe fn owned_by<'py>(
    py: Python<'py>,
    dtype: DType,
    lengths: &mut [npy_intp],
    data: *mut u8,
    owner: impl Send + 'static,
) -> PyResult<Object<'py>> {
    let owner = PyCapsule::new_with_value(py, owner, c"blocktensor.buffer")?;
    let descriptor = dtype::to_numpy(py, dtype)?.clone().into_dtype_ptr();
    // SAFETY: the capsule, which becomes the array's base, does nothing with the owner but drop it. The two calls take
    // over our references to the descriptor and the capsule.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor,
            lengths.len() as c_int,
            lengths.as_mut_ptr(),
            ptr::null_mut(),
            data.cast(),
            NPY_ARRAY_CARRAY,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// An element, and the type with its bits by which the `numpy` crate knows it.
pub trait Borrowable: Element {
    type InNumPy: numpy::Element;
}

macro_rules! borrowable {
    ($($same:ty),+; $($byte:ty),+) => {
        $(impl Borrowable for $same { type InNumPy = Self; })+
        $(impl Borrowable for $byte { type InNumPy = u8; })+
    };
}
borrowable!(bool, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>; F8E4M3, F8E5M2);

/// The elements of a NumPy array, which nothing else in Rust may write meanwhile.
pub struct Borrowed<'py, T: Borrowable>(PyReadonlyArrayDyn<'py, T::InNumPy>);

/// Borrows an array whose type is one that `T` stands for.
pub fn borrow<'py, T: Borrowable>(array: &Bound<'py, PyUntypedArray>) -> PyResult<Borrowed<'py, T>> {
    let bits = match array.cast::<PyArrayDyn<T::InNumPy>>() {
        Ok(bits) => bits.clone(),
        Err(_) => array.call_method1("view", (numpy::dtype::<T::InNumPy>(array.py()),))?.cast_into()?,
    };
    Ok(Borrowed(bits.try_readonly()?))
}

impl<T: Borrowable> Borrowed<'_, T> {
    pub fn as_array(&self) -> ArrayViewD<'_, T> {
        // SAFETY: `T` is `T::InNumPy`, or else a byte of which every pattern is valid. The view borrows from `self`.
        unsafe { self.0.as_array().raw_view().cast::<T>().deref_into_view() }
    }

    pub fn as_slice(&self) -> PyResult<&[T]> {
        self.as_array().to_slice().ok_or_else(|| PyValueError::new_err("the values are not contiguous"))
    }
}
