//! The method that changes one setting of a job.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Field, Type};

use crate::options::{Options, inside, optional};

/// `path` leads from the job to the struct that has the field.
pub fn of(field: &Field, options: &Options, path: &TokenStream) -> TokenStream {
    let (name, ty) = (&field.ident, optional(&field.ty).unwrap_or(&field.ty));
    let (taken, value) = match name_of(ty).as_str() {
        "String" => (quote!(impl ToString), quote!(#name.to_string())),
        "Vec" if inside(ty, "Vec").is_some_and(|item| name_of(item) == "String") => (
            quote!(impl IntoIterator<Item = impl ToString>),
            quote!(#name.into_iter().map(|name| name.to_string()).collect()),
        ),
        last if options.into || ["PathBuf", "Source", "Vec"].contains(&last) => {
            (quote!(impl Into<#ty>), quote!(#name.into()))
        }
        _ => (quote!(#ty), quote!(#name)),
    };
    let value = if optional(&field.ty).is_some() { quote!(Some(#value)) } else { value };
    let docs = field.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    quote! {
        #(#docs)*
        #[must_use]
        pub fn #name(mut self, #name: #taken) -> Self {
            self #path.#name = #value;
            self
        }
    }
}

/// The last word of a type's path.
pub fn name_of(ty: &Type) -> String {
    let Type::Path(path) = ty else { return String::new() };
    path.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
}
