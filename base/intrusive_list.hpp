#pragma once
#include <boost/intrusive/list.hpp>

namespace usersmc {

/// Lets an object be in one list for each `Tag`, without allocating.
template <class Tag>
using list_hook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>>;

template <class T, class Tag>
using intrusive_list = boost::intrusive::list<T, boost::intrusive::base_hook<list_hook<Tag>>,
                                              boost::intrusive::constant_time_size<false>>;

}  // namespace usersmc
