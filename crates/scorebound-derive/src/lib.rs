//! `#[derive(Settings)]`, which makes each field of a struct a flag, a Python keyword and a method of its job.
//!
//! The field's doc comment is its help. A field of type `Option<T>` or `bool` may be left out, and any other is required.
//! Only the crate `scorebound` can use this; its module `settings` has the trait.
//!
//! | `#[setting(…)]` | on | meaning |
//! |---|---|---|
//! | `group` | the struct | It is part of several jobs, which get its methods. Write its fields' types with their full paths |
//! | `heading = "…"` | the struct | The heading of its flags in the help |
//! | `group` | a field | The field is such a struct |
//! | `value = "…"` | a field | What the help calls its value |
//! | `most = …` | a field | It is a count from 1 to this |
//! | `into` | a field | Its method takes anything that converts into its type |
//! | `no_method` | a field | Rust programs give it in another way |
//! | `rust_only`, `python_only` | a field | It has only a method, or only a keyword |
//! | `skip` | a field | It is no setting |

mod method;
mod options;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Field};

use options::{Options, help, optional};

/// See the crate's page.
#[proc_macro_derive(Settings, attributes(setting))]
pub fn derive(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&syn::parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(data) = &input.data else { return Err(syn::Error::new_spanned(input, "settings are a struct")) };
    let (name, own, about) = (&input.ident, Options::of(&input.attrs)?, help(&input.attrs));
    // A group's methods are a macro, which is given the path from a job to the group.
    let path = if own.group { quote!($($path)*) } else { quote!() };
    let (mut fields, mut slots, mut methods) = (Vec::new(), Vec::new(), Vec::new());
    for field in &data.fields {
        let (options, ident, ty) = (Options::of(&field.attrs)?, &field.ident, &field.ty);
        if options.skip {
            continue;
        }
        if !options.no_method && !options.python_only {
            methods.push(if options.group { quote!(#ty!(#path.#ident);) } else { method::of(field, &options, &path) });
        }
        if options.group {
            fields.push(quote!(fields.extend(self.#ident.fields());));
            slots.push(quote!(slots.extend(self.#ident.slots());));
        } else if !options.rust_only {
            fields.push(description(field, &options, &own, name));
            slots.push(quote!(slots.push(&mut self.#ident);));
        }
    }
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    let methods = if own.group {
        let hidden = format_ident!("methods_of_{name}");
        quote! {
            #[allow(unused_macros)]
            macro_rules! #hidden { ($($path:tt)*) => { #(#methods)* }; }
            #[allow(unused_imports)]
            pub(crate) use #hidden as #name;
        }
    } else {
        quote!(impl #generics #name #arguments #bounds { #(#methods)* })
    };
    Ok(quote! {
        #methods
        impl #generics crate::settings::Settings for #name #arguments #bounds {
            fn about(&self) -> &'static str {
                #about
            }

            fn fields(&self) -> Vec<crate::settings::Field<'_>> {
                let mut fields = Vec::new();
                #(#fields)*
                fields
            }

            fn slots(&mut self) -> Vec<&mut dyn crate::settings::Slot> {
                let mut slots = Vec::<&mut dyn crate::settings::Slot>::new();
                #(#slots)*
                slots
            }
        }
    })
}

fn description(field: &Field, options: &Options, group: &Options, declared_in: &syn::Ident) -> TokenStream {
    let some = |value: &Option<syn::Expr>| value.as_ref().map_or(quote!(None), |value| quote!(Some(#value)));
    let (heading, value_name, most) = (some(&group.heading), some(&options.value), some(&options.most));
    let (ident, help, is_python_only) = (&field.ident, help(&field.attrs), options.python_only);
    let is_required = optional(&field.ty).is_none() && method::name_of(&field.ty) != "bool";
    quote! {
        fields.push(crate::settings::Field {
            name: stringify!(#ident),
            declared_in: stringify!(#declared_in),
            help: #help,
            heading: #heading,
            value_name: #value_name,
            most: #most,
            is_required: #is_required,
            is_python_only: #is_python_only,
            slot: &self.#ident,
        });
    }
}
