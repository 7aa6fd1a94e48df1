"""A dataset in the formats of other toolkits, a file each. docs/exports.md describes them."""
