slicerMacroBuildScriptedModule(NAME CoronaryMGM SCRIPTS CoronaryMGM.py WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT CoronaryMGM.py)
endif()
