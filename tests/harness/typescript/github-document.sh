#!/bin/sh
# Takes GitHub's OpenAPI document (13 MB, MIT licence) out of its package, which is 400 MB when installed.
set -eu
version=24.0.0
folder=node_modules/.cache/github
[ "$(cat "$folder/version" 2>/dev/null)" = "$version" ] && exit
mkdir -p "$folder"
archive=$folder/$(npm pack --silent --pack-destination "$folder" "@octokit/openapi@$version")
tar -xzf "$archive" -C "$folder" --strip-components=2 package/generated/api.github.com.json
rm "$archive"
echo "$version" >"$folder/version"
