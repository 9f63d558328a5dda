/** An app that adds its tags to this interface has the compiler check them. See docs/service.md. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface IdGenTags {}

export type IdTag = [keyof IdGenTags] extends [never] ? string : Extract<keyof IdGenTags, string>;

/** Stands in where the compiler does not know the tag. Its IDs mix with those of every tag, as plain strings do. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type AnyTag = any;

/** The ID of one tag. It is a string, and a plain string fits it. The ID of another tag does not. */
export type TaggedId<Tag extends IdTag = AnyTag> = string & { readonly __idTag?: Tag };
