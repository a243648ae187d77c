//! Index arithmetic: any chain of view operations as one normal form.
