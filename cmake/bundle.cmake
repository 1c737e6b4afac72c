# Writes the sweeps and the rules of known failures as C++, so that every install has them.
# Run as: cmake -D ROOT=. -D OUTPUT=bundle.cc -P bundle.cmake

foreach(folder sweeps known)
  file(GLOB files ${ROOT}/${folder}/*.toml)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    file(READ ${file} text)
    string(APPEND entries "{Folder::${folder}, \"${name}\", R\"bundle(${text})bundle\"},\n")
  endforeach()
endforeach()

file(WRITE ${OUTPUT} "#include \"plan/bundled.h\"
std::span<const opsweep::BundledFile> opsweep::bundled_files() {
  using Folder = BundledFile::Folder;
  static constexpr BundledFile kFiles[]{${entries}};
  return kFiles;
}
")
