//! Kubernetes objects, with only the fields that Otolith reads.

mod built_in;
pub mod monitoring;

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use serde::de::DeserializeOwned;

pub use built_in::*;

/// A kind that can be watched. All count as namespaced: one that is not is never given a namespace.
pub trait Object:
    kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

macro_rules! structs {
    ($($name:ident { $($(#[$rename:meta])? $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$rename])? pub $field: $type),* }
    )*};
}

macro_rules! objects {
    ($($name:ident: $group:literal $kind:literal $plural:literal;)*) => {$(
        impl super::Object for $name {}

        impl kube::Resource for $name {
            type DynamicType = ();
            type Scope = k8s_openapi::NamespaceResourceScope;

            fn group(_: &()) -> std::borrow::Cow<'_, str> { $group.into() }
            fn version(_: &()) -> std::borrow::Cow<'_, str> { "v1".into() }
            fn kind(_: &()) -> std::borrow::Cow<'_, str> { $kind.into() }
            fn plural(_: &()) -> std::borrow::Cow<'_, str> { $plural.into() }
            fn meta(&self) -> &ObjectMeta { &self.metadata }
            fn meta_mut(&mut self) -> &mut ObjectMeta { &mut self.metadata }
        }
    )*};
}

use {objects, structs};
